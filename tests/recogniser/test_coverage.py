"""Speech that a recogniser skips is heard again, and words with no speech under them go."""

import numpy as np
import pytest
from signals import RATE

from cmfsep.lines import Word
from cmfsep.recogniser.coverage import covered, missed_speech


@pytest.fixture(scope="module")
def audio(speech):
    return speech("carlo", "train")[: 14 * RATE]


def words_until(seconds):
    return [Word(start, start + 0.3, " word") for start in np.arange(0, seconds - 0.2, 0.4)]


@pytest.mark.parametrize(
    "hear",
    [
        lambda audio: words_until(min(len(audio) / RATE, 4)),
        lambda audio: words_until(len(audio) / RATE) if len(audio) < 8 * RATE else [],
        lambda audio: (
            words_until(len(audio) / RATE) + [Word(len(audio) / RATE, len(audio) / RATE, " loop")] * 40
        ),
    ],
    ids=["stops early", "hears only short windows", "loops"],
)
def test_the_words_come_to_cover_the_speech(audio, hear):
    words = covered(hear(audio), audio, RATE, hear)
    assert not missed_speech(words, audio, RATE) and 28 <= len(words) <= 40
    assert [word.start for word in words] == sorted(word.start for word in words)
    assert {word.text for word in words} == {" word"}


def test_words_that_cover_it_are_not_heard_again_however_they_repeat(audio):
    words = words_until(14)
    assert covered(words, audio, RATE, hear=None) == words
