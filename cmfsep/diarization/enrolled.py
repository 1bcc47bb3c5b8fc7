"""An enrolled talker's sample, and its match to a voice in a recording that may have another channel."""

from dataclasses import dataclass, replace

import numpy as np
import soxr

from cmfsep.arrays import Real
from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization.embedding import Segments, embed, scan
from cmfsep.diarization.excerpt import Excerpt
from cmfsep.diarization.frames import LOW, MEL, RATE, Frames
from cmfsep.diarization.verification import distinctness
from cmfsep.dsp.smoothing import dilate
from cmfsep.system.threads import Threads

SECONDS = 40  # of a sample, that are heard
MISSING = 15  # times weaker than in the other: such a band is one that the channel lacks


@dataclass(frozen=True)
class Sample:
    """voices: as in `Scan`. share: of its sound that is speech."""

    frames: Frames
    voices: Real
    segments: Segments
    share: float

    @classmethod
    def of(cls, audio: Real, rate: int, threads: Threads) -> "Sample":
        audio = np.pad(soxr.resample(audio[: SECONDS * rate], rate, RATE), (0, 1))
        heard = scan(ArrayRecording(audio, RATE, ""), threads)
        voices = heard.voices.astype(np.float32)
        share = float(1 - voices[heard.sounding, 0].mean()) if len(heard.segments) else 0
        return cls(Frames.of(audio), voices, heard.segments, share)

    @property
    def speech(self) -> Frames:
        return self.frames[self.frames.loud & (self.voices[:, 0] < 0.5)]

    def matches(self, voices: list[Segments], excerpt: Excerpt) -> Real:
        """The log-odds that each is the same person."""
        segments, channel = self.as_in(excerpt)
        return np.array([-distinctness(segments, each, channel) for each in voices], np.float32)

    def as_in(self, excerpt: Excerpt) -> tuple[Segments, tuple[float, float]]:
        """With that recording's bandwidth and noise, which the embeddings do not quite ignore.

        Also the share of the bands that this takes from the sample, and the share that only the sample lacks.
        """
        wanted, own = (
            x.bands.mean(axis=0) + 1e-7 * x.bands.mean()
            for x in (excerpt.frames[excerpt.speech], self.speech)
        )
        usual = np.quantile(wanted / own, 0.6)
        gains = np.minimum(usual, MISSING * wanted / own)
        # The noise under the speech, which a silence before it says nothing of
        near = np.flatnonzero(dilate(excerpt.speech, 8))
        quiet = near[excerpt.frames.level[near] <= np.quantile(excerpt.frames.level[near], 0.12)]
        noise = excerpt.frames[np.resize(quiet, len(self.frames))]
        low = np.sqrt(MEL[:LOW] @ gains / (MEL[:LOW].sum(axis=1) + np.float32(1e-6)))
        frames = Frames(self.frames.low * low + noise.low, self.frames.high * gains + noise.high)
        voice, session = embed(frames, self.segments.spans, frames.loud * self.voices[:, 1])
        floor = noise.bands.mean(axis=0)
        lost, lacking = (gains < usual) | (3 * floor > gains * own), wanted > MISSING * (usual * own + floor)
        return replace(self.segments, voice=voice, session=session), (
            float(lost.mean()),
            float(lacking.mean()),
        )
