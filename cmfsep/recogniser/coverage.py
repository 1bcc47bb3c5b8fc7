"""Whether a recogniser's words cover the speech, judged by the sound, and hearing again what they do not.

Whisper may skip a phrase that was said twice, run out of tokens, or repeat itself. The text cannot tell,
since a retake and a loop read alike. Their times can: skipped speech has no words, and a loop has no speech.
"""

from collections.abc import Callable, Sequence

import numpy as np
import soxr

from cmfsep.arrays import Flags, Real
from cmfsep.diarization.detection import count_voices
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import FRAME_RATE, RATE
from cmfsep.dsp.pauses import quietest
from cmfsep.dsp.smoothing import runs
from cmfsep.lines import Word
from cmfsep.recogniser.windows import Span

MISSED_SECONDS = 1.2  # So much speech between two words is a phrase that was skipped.
# A word is taken to last no longer than the first of these, plus the second for each of its letters.
WORD_SECONDS = 0.5
LETTER_SECONDS = 0.08
# Nobody says so many words in this time, so they are a loop of the recogniser's.
CRAMMED_WORDS = 6
CRAMMED_SECONDS = 0.3
SHORTEST_SECONDS = 3.0  # Less than this is not cut again to be heard in halves.


def covered(words: list[Word], audio: Real, rate: int, hear: Callable[[Real], list[Word]]) -> list[Word]:
    """words: as they were first heard in this audio. hear: recognises a part of it."""
    seconds, real = len(audio) / rate, _without_crammed(words)
    gaps = missed_speech(real, audio, rate)
    if (not gaps and len(real) == len(words)) or seconds < SHORTEST_SECONDS:
        return real

    def again(start: float, end: float) -> list[Word]:
        part = audio[round(start * rate) : round(end * rate)]
        return [Word(x.start + start, x.end + start, x.text) for x in covered(hear(part), part, rate, hear)]

    kept = [word for word in real if gaps and word.start < gaps[0][0]]
    if kept and len(real) == len(words) and gaps[0][0] > MISSED_SECONDS:
        # The words are good up to the gap, so decoding goes on from the pause after them.
        cut = _pause_between(audio, rate, gaps[0][0] - 0.5, gaps[0][0] + 0.3)
        before = [word._replace(end=min(word.end, cut)) for word in kept if word.start < cut]
        return before + again(cut, seconds)
    cut = _pause_between(audio, rate, seconds / 3, 2 * seconds / 3)
    return again(0, cut) + again(cut, seconds)


def missed_speech(words: Sequence[Word], audio: Real, rate: int) -> list[Span]:
    speech: Flags = count_voices(Spectrogram.of(soxr.resample(audio, rate, RATE)))[:, 0] < 0.5
    wordless = np.ones_like(speech)
    for start, end, text in words:
        end = min(end, start + WORD_SECONDS + LETTER_SECONDS * len(text))
        wordless[int(start * FRAME_RATE) : int(end * FRAME_RATE) + 1] = False
    gaps = []
    for start, stop in runs(wordless):
        spoken = start + np.flatnonzero(speech[start:stop])
        if len(spoken) > MISSED_SECONDS * FRAME_RATE:
            gaps.append((spoken[0] / FRAME_RATE, spoken[-1] / FRAME_RATE))
    return gaps


def _without_crammed(words: list[Word]) -> list[Word]:
    crammed = np.zeros(len(words), bool)
    for n, (first, last) in enumerate(zip(words, words[CRAMMED_WORDS - 1 :], strict=False)):
        crammed[n : n + CRAMMED_WORDS] |= last.end - first.start < CRAMMED_SECONDS
    return [word for word, is_crammed in zip(words, crammed, strict=True) if not is_crammed]


def _pause_between(audio: Real, rate: int, start: float, end: float) -> float:
    first = round(start * rate)
    return (first + quietest(audio[first : round(end * rate), None], rate).middle) / rate
