"""From blocks of any size to the stems' next samples.

At each step the last frames are split again and overlap-added. Only the next hops of that are faded into the
output, and not the whole window, which keeps the window's resolution at less delay (Mauler and Martin, 2007).
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arrays import Real
from cmfsep.audio.recording import MAX_AMPLITUDE, as_samples, check_shape, check_spectrum_rate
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
from cmfsep.live.engines import BUDGET, CONTEXT, THREADS, Cleaner, Factoriser, slide
from cmfsep.separation.enrolment import common_grid, prepare
from cmfsep.separation.samples import Samples, checked_bases
from cmfsep.settings import LATENCIES
from cmfsep.stems import OTHER
from cmfsep.system.threads import serial_blas

STEP = 2  # frames that the factoriser takes at once if the latency allows, which halves its work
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
        check_spectrum_rate("the stream", rate)
        if latency not in [each / 1000 for each in LATENCIES]:
            raise CmfsepError(f"latency is {latency!r}; expected 0.032, 0.048 or 0.064")
        samples = Samples(checked_bases(bases), None, THREADS)
        if samples.window != WINDOW:
            raise CmfsepError("the bases have a window of their own; train them again without --window")
        self.names = stem_names(list(samples.bases))
        self._stft = stft = Stft.lasting(WINDOW, rate)
        hops = round(latency / WINDOW * stft.overlap)
        with serial_blas():
            self._engine = _engine(samples, stft, int(rate), min(hops - 1, STEP))
        self._hop = self._engine.step * stft.hop
        self._delay = hops * stft.hop - self._hop
        self._fade = np.sin(np.pi / 2 * (np.arange(stft.hop, dtype=np.float32) + 0.5) / stft.hop) ** 2
        self._audio = np.zeros(stft.size - stft.hop, np.float32)  # from the start of the next frame
        self._spectrum = np.zeros((CONTEXT, stft.bins), np.complex64)
        self._tail = np.zeros((len(self.names) - 1, stft.hop), np.float32)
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
        return self._answer(np.zeros(self._delay + self._hop, np.float32))

    def _answer(self, samples: Real) -> dict[str, Real]:
        audio, hops = np.concatenate([self._audio, samples]), [np.zeros((len(self.names), 0), np.float32)]
        span = self._stft.size - self._stft.hop + self._hop
        with serial_blas():
            while len(audio) >= span:
                hops.append(self._step(audio[:span]))
                audio = audio[self._hop :]
        self._audio, first, stems = audio.copy(), self._answered, np.hstack(hops)
        self._answered += stems.shape[1]
        return dict(zip(self.names, stems[:, max(-first, 0) : max(self._given - first, 0)], strict=True))

    def _step(self, audio: Real) -> Real:
        """From the audio of the new frames."""
        stft, step, at = self._stft, self._engine.step, -self._delay - self._hop
        new = stft.analyse(audio, frames=slice(stft.overlap - 1, stft.overlap - 1 + step))
        self._spectrum = spectrum = slide(self._spectrum, new)
        stems = stft.overlap_add(share_out(self._engine.fit(spectrum), spectrum)[:-1])[:, at:]
        ready, tail = stems[:, : self._hop], stems[:, self._hop : self._hop + stft.hop]
        ready[:, : stft.hop] = self._fade * ready[:, : stft.hop] + (1 - self._fade) * self._tail
        self._tail = tail
        return np.vstack([ready, audio[at:][: self._hop] - ready.sum(axis=0)])


def stem_names(sources: list[str]) -> list[str]:
    if sources == [OTHER]:
        raise CmfsepError(f"a lone source cannot be named {OTHER}, as the rest is; name it otherwise")
    return sources if len(sources) > 1 else [*(sources or [VOICE]), OTHER]


def _engine(samples: Samples, stft: Stft, rate: int, step: int) -> Cleaner | Factoriser:
    if not samples.bases:
        return Cleaner(estimator_grid(stft, rate), None, [True, False], 0)
    grid: Grid = common_grid(list(samples.bases.values()), stft, rate)
    voices = [voice > 0.5 for voice in samples.voices.values()]
    sources = [
        prepare(x, grid, BUDGET, THREADS, voice=v)
        for x, v in zip(samples.bases.values(), voices, strict=True)
    ]
    if len(voices) > 1 and len({*voices}) == 1:
        return Factoriser(Dictionary(grid, sources, penalty=PENALTY), step)
    dictionary = Dictionary(
        grid, sources + [[universal_dictionary(grid)]] * (not any(voices)), penalty=SAMPLE
    )
    return Cleaner(grid, dictionary, voices + [not voices[0]] * (len(voices) == 1), len(voices))
