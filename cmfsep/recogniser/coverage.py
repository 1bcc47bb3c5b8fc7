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
from cmfsep.dsp.smoothing import runs
from cmfsep.lines import Word
from cmfsep.recogniser.windows import Span

MISSED_SECONDS = 1.2  # So much speech between two words is a phrase that was skipped.
WORD_SECONDS = 0.5  # A word is taken to last no longer than this,
LETTER_SECONDS = 0.08  # and this much more for each of its letters.
CRAMMED_WORDS = 6  # Nobody says so many words
CRAMMED_SECONDS = 0.3  # in this time.
SHORTEST_SECONDS = 3.0  # Less than this is not cut again to be heard in halves.
CELL_SECONDS = 0.1  # Audio is cut in its quietest stretch of this length.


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
        cut = _quietest(audio, rate, gaps[0][0] - 0.5, gaps[0][0] + 0.3)
        return [word._replace(end=min(word.end, cut)) for word in kept if word.start < cut] + again(
            cut, seconds
        )
    cut = _quietest(audio, rate, seconds / 3, 2 * seconds / 3)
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


def _quietest(audio: Real, rate: int, start: float, end: float) -> float:
    cell, first = round(CELL_SECONDS * rate), round(start * rate)
    energies = np.cumsum(np.square(audio[first : round(end * rate)]), dtype=float)
    return float(first + (energies[cell:] - energies[:-cell]).argmin() + cell / 2) / rate
