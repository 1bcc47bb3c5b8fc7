"""From blocks of any size to the stems' next samples.

At each step the last frames are split again and overlap-added. Only the next hops of that are faded into the
output, and not the whole window, which keeps the window's resolution at less delay (Mauler and Martin, 2007).
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arrays import Complex, Real
from cmfsep.audio.recording import MAX_AMPLITUDE, as_samples, check_shape, check_spectrum_rate
from cmfsep.bases.limits import WINDOW
from cmfsep.bases.stored import Bases
from cmfsep.core.rendering import share_out
from cmfsep.core.streaming import BUDGET, CONTEXT_FRAMES, slide
from cmfsep.dsp.running import Past, with_earlier
from cmfsep.enhancement.dereverberation import direct_share
from cmfsep.enhancement.estimator import estimator_grid
from cmfsep.errors import CmfsepError
from cmfsep.live.engines import for_stream
from cmfsep.live.presence import Presence
from cmfsep.separation.engines import into_stems
from cmfsep.separation.fitter import Fitter
from cmfsep.separation.planning import plan_for_stream
from cmfsep.separation.samples import Samples, checked_bases
from cmfsep.settings import LATENCIES, Settings
from cmfsep.system.threads import Threads, serial_blas

# Several sources are fitted so many frames at a time if the latency allows, which halves the work.
STEP_FRAMES = 2


class Live:
    """Separates one stream as it comes. The stems line up with it to the sample, and sum to it.

    bases: with none it cleans. latency: in seconds, one of 0.032, 0.048 and 0.064. Less separates less well.
    other, dereverb: as in `Settings`.
    names: of the stems. Several channels are separated as their mean.
    """

    def __init__(
        self,
        rate: int,
        bases: Mapping[str, Bases] | None = None,
        *,
        latency: float = WINDOW,
        other: bool = False,
        dereverb: bool = False,
    ) -> None:
        check_shape("the stream", rate, 1)
        check_spectrum_rate("the stream", rate)
        if latency not in [each / 1000 for each in LATENCIES]:
            raise CmfsepError(f"latency is {latency!r}; expected 0.032, 0.048 or 0.064")
        samples = Samples(checked_bases(bases), None, Threads(1))
        if samples.window != WINDOW:
            raise CmfsepError("the bases have a window of their own; train them again without --window")
        settings = Settings(other=other, dereverb=dereverb)
        with serial_blas():
            self._plan, analysis = plan_for_stream(samples, settings)
            fitter = Fitter(self._plan, analysis, samples, settings, BUDGET, int(rate))
            engine = fitter.engine(*self._plan.stages)
        self.names, self._stft = list(self._plan.stems), fitter.stft
        stft, hops = self._stft, round(latency / WINDOW * self._stft.overlap)
        self._step_frames = min(hops - 1, STEP_FRAMES) if len(samples.bases) > 1 else 1
        self._engine, self._grid = for_stream(engine, self._step_frames), estimator_grid(stft, int(rate))
        self._echoing: dict[str, Past] = {
            name: {} for name in self._plan.voices if dereverb and name != self._plan.echo
        }
        self._talkers = [
            row for n, row in enumerate(engine.rows) if n in engine.corrected and row is not None
        ]
        self._presence = Presence(len(self._talkers), stft.hop)
        self._hop = self._step_frames * stft.hop
        self._delay = hops * stft.hop - self._hop
        self._fade = np.sin(np.pi / 2 * (np.arange(stft.hop, dtype=np.float32) + 0.5) / stft.hop) ** 2
        self._audio = np.zeros(stft.size - stft.hop, np.float32)  # from the start of the next frame
        self._spectrum = np.zeros((CONTEXT_FRAMES, stft.bins), np.complex64)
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
        stft, step, at = self._stft, self._step_frames, -self._delay - self._hop
        new = stft.analyse(audio, frames=slice(stft.overlap - 1, stft.overlap - 1 + step))
        self._spectrum = spectrum = slide(self._spectrum, new)
        stems = stft.overlap_add(self._split(spectrum)[:-1])[:, at:]
        ready, tail = stems[:, : self._hop], stems[:, self._hop : self._hop + stft.hop]
        ready[:, : stft.hop] = self._fade * ready[:, : stft.hop] + (1 - self._fade) * self._tail
        self._tail = tail
        answer = np.vstack([ready, audio[at:][: self._hop] - ready.sum(axis=0)])
        self._reassign(answer)
        return answer

    def _reassign(self, stems: Real) -> None:
        if len(self._talkers) > 1:
            stems[self._talkers] = self._presence.reassigned(stems[self._talkers])

    def _split(self, spectrum: Complex) -> Complex:
        """(stems, frames, bins). A filter for the echo would take seconds to learn, so it is only masked."""
        contributions = self._engine.split(spectrum, 1, np.zeros(len(spectrum)), share_out)
        stems, step = np.stack(into_stems(contributions, len(self.names), spectrum)), self._step_frames
        for name, past in self._echoing.items():
            voice = stems[self.names.index(name)]
            direct = direct_share(voice[-step:], self._stft, self._grid, past)
            echo = (1 - with_earlier("direct", direct, CONTEXT_FRAMES - step, 1, past)) * voice
            voice -= echo
            stems[self.names.index(str(self._plan.echo))] += echo
        return stems
