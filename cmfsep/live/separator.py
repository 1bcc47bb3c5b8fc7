"""From blocks of any size to the stems' next samples.

Each hop, the last frames are split again and overlap-added. Two hops of that are faded into the output, and
not the whole window, which keeps the window's resolution at less delay (Mauler and Martin, 2007).
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arrays import Real
from cmfsep.audio.recording import MAX_AMPLITUDE, MIN_RATE, as_samples, check_shape
from cmfsep.bases.limits import WINDOW
from cmfsep.bases.stored import Bases
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.rendering import share_out
from cmfsep.core.solver import PENALTY
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.decomposition import SAMPLE
from cmfsep.enhancement.estimator import estimator_grid
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.errors import CmfsepError
from cmfsep.live.engines import BUDGET, CONTEXT, THREADS, Cleaner, Factoriser
from cmfsep.separation.enrolment import common_grid, prepare
from cmfsep.separation.samples import Samples, checked_bases
from cmfsep.settings import LATENCIES
from cmfsep.stems import OTHER
from cmfsep.system.threads import serial_blas

VOICE = "voice"


class Live:
    """Separates one stream as it comes. The stems line up with it to the sample, and sum to it.

    bases: with none it cleans. latency: in seconds, one of 0.032, 0.048 and 0.064. Less separates less well.
    names: of the stems. Several channels are separated as their mean.
    """

    def __init__(
        self, rate: int, bases: Mapping[str, Bases] | None = None, *, latency: float = WINDOW
    ) -> None:
        check_shape("the stream", rate, 1)
        if rate < MIN_RATE:
            raise CmfsepError(f"the stream: the sample rate is {rate} Hz; expected {MIN_RATE} or more")
        if latency not in [each / 1000 for each in LATENCIES]:
            raise CmfsepError(f"latency is {latency!r}; expected 0.032, 0.048 or 0.064")
        samples = Samples(checked_bases(bases), None, THREADS)
        if samples.window != WINDOW:
            raise CmfsepError("the bases have a window of their own; train them again without --window")
        self.names = stem_names(list(samples.bases))
        self._stft = stft = Stft.lasting(WINDOW, rate)
        with serial_blas():
            self._engine = _engine(samples, stft, int(rate))
        self._delay = round(latency / WINDOW * stft.overlap - 1) * stft.hop
        self._fade = np.sin(np.pi * (np.arange(2 * stft.hop, dtype=np.float32) + 0.5) / (2 * stft.hop)) ** 2
        self._audio = np.zeros(stft.size - stft.hop, np.float32)  # from the start of the next frame
        self._spectrum = np.zeros((CONTEXT, stft.bins), np.complex64)
        self._tail = np.zeros((len(self.names), stft.hop), np.float32)
        self._given, self._answered, self._ended = 0, -self._delay, False

    def push(self, block: ArrayLike) -> dict[str, Real]:
        """Take (samples,) or (samples, channels), and return each stem's samples that are now ready."""
        samples = as_samples(block, "the block")
        if self._ended:
            raise CmfsepError("the stream has been finished; make a new Live for another")
        if not np.abs(samples, dtype=np.float64).max(initial=0) <= MAX_AMPLITUDE**0.25:
            raise CmfsepError("the block holds NaN, infinity or samples far past full scale; expected audio")
        self._given += len(samples)
        return self._answer(samples.astype(np.float32).sum(axis=1) / np.float32(max(samples.shape[1], 1)))

    def finish(self) -> dict[str, Real]:
        """The stems' last samples."""
        self._ended = True
        return self._answer(np.zeros(self._stft.size, np.float32))

    def _answer(self, samples: Real) -> dict[str, Real]:
        audio, stft, hops = np.concatenate([self._audio, samples]), self._stft, [self._tail[:, :0]]
        with serial_blas():
            while len(audio) >= stft.size:
                hops.append(self._step(audio[: stft.size]))
                audio = audio[stft.hop :]
        self._audio, first, stems = audio.copy(), self._answered, np.hstack(hops)
        self._answered += stems.shape[1]
        return dict(zip(self.names, stems[:, max(-first, 0) : max(self._given - first, 0)], strict=True))

    def _step(self, frame: Real) -> Real:
        stft, at = self._stft, self._stft.size - self._stft.hop - self._delay
        new = stft.analyse(frame, frames=slice(stft.overlap - 1, stft.overlap))
        self._spectrum = spectrum = np.concatenate([self._spectrum[1:], new])
        parts = share_out(self._engine.fit(spectrum), spectrum)[:, -stft.overlap :]
        faded = stft.overlap_add(parts[:-1])[:, -stft.size :][:, at : at + 2 * stft.hop] * self._fade
        ready = self._tail
        ready[:-1] += faded[:, : stft.hop]
        ready[-1] = frame[at : at + stft.hop] - ready[:-1].sum(axis=0)
        self._tail = np.vstack([faded[:, stft.hop :], ready[-1:]])
        return ready


def stem_names(sources: list[str]) -> list[str]:
    if sources == [OTHER]:
        raise CmfsepError(f"a lone source cannot be named {OTHER}, as the rest is; name it otherwise")
    return sources if len(sources) > 1 else [*(sources or [VOICE]), OTHER]


def _engine(samples: Samples, stft: Stft, rate: int) -> Cleaner | Factoriser:
    if not samples.bases:
        return Cleaner(estimator_grid(stft, rate), None, [True, False], 0)
    grid: Grid = common_grid(list(samples.bases.values()), stft, rate)
    voices = [voice > 0.5 for voice in samples.voices.values()]
    sources = [
        prepare(x, grid, BUDGET, THREADS, voice=v)
        for x, v in zip(samples.bases.values(), voices, strict=True)
    ]
    if len(voices) > 1 and len({*voices}) == 1:
        return Factoriser(Dictionary(grid, sources, penalty=PENALTY))
    dictionary = Dictionary(
        grid, sources + [[universal_dictionary(grid)]] * (not any(voices)), penalty=SAMPLE
    )
    return Cleaner(grid, dictionary, voices + [not voices[0]] * (len(voices) == 1), len(voices))
