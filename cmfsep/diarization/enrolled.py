"""An enrolled talker's sample, and its match to a voice in a recording that may have another channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from cmfsep.arrays import Real
from cmfsep.diarization.detection import count_voices, without_faint_speech
from cmfsep.diarization.embedding import Segments, Spans, cut, embed
from cmfsep.diarization.excerpt import Excerpt
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import RATE, Frames, near_the_peak
from cmfsep.diarization.reflections import is_reverberant
from cmfsep.diarization.verification import match_statistics
from cmfsep.dsp.levels import audible, loud_level
from cmfsep.dsp.smoothing import dilate
from cmfsep.networks.inference import fitted

MAX_SAMPLE_SECONDS = 40  # More of a sample than this is not embedded.
MISSING_RATIO = 15  # A band that is so many times weaker in the recording than in the sample is missing.
NOISE_QUANTILE = 0.12  # About this share of the frames around speech is pauses, in which the noise is heard.


@dataclass(frozen=True)
class Channel:
    """What a recording does to any voice. spectrum: its speech's mean. noise: frames of its pauses."""

    spectrum: Real
    noise: Real

    @classmethod
    def of(cls, excerpt: Excerpt) -> "Channel":
        spectrogram = Spectrogram.of(excerpt.audio)
        # A silence before the talk says nothing of the noise under it.
        near = np.flatnonzero(dilate(excerpt.speech, 16))
        level = spectrogram.level[near]
        pauses = near[level <= np.quantile(level, NOISE_QUANTILE)]
        return cls(_mean_spectrum(spectrogram.bands[excerpt.speech]), spectrogram.bands[pauses])


@dataclass(frozen=True)
class Sample:
    """voices: as the detector gives them. spans: its speech, in segments. share: of its sound that is speech.

    It is embedded only when it is matched, because it must first pass through that recording's channel.
    """

    spectrogram: Spectrogram
    voices: Real
    spans: Spans
    share: float
    reverberant: bool

    @classmethod
    def of(cls, audio: Real, rate: int) -> "Sample":
        audio = np.pad(soxr.resample(audio[: MAX_SAMPLE_SECONDS * rate], rate, RATE), (0, 1))
        spectrogram = Spectrogram.of(audio)
        level = spectrogram.level
        voices = without_faint_speech(count_voices(spectrogram), level - loud_level(level)).astype(np.float32)
        spans = cut(near_the_peak(level) & (voices[:, 0] < 0.5))
        share = float(1 - voices[audible(10 ** (level / 10)), 0].mean()) if len(spans) else 0
        frames = Frames.of(audio)
        reverberant = is_reverberant(frames.level, frames.loud & (voices[:, 0] < 0.5))
        return cls(spectrogram, voices, spans, share, reverberant)

    def matches(self, talkers: Sequence[Segments], channel: Channel) -> Real:
        """For each, the log of how much likelier it is this person than a stranger with a like voice."""
        return fitted("matching")(self.statistics(talkers, channel))[:, 0]

    def statistics(self, talkers: Sequence[Segments], channel: Channel) -> Real:
        own = self._through(channel)
        return np.stack([match_statistics(own, talker) for talker in talkers])

    def _through(self, channel: Channel) -> Segments:
        """With that recording's bandwidth and noise, which the embeddings do not quite ignore."""
        bands = self.spectrogram.bands
        ratios = channel.spectrum / _mean_spectrum(bands[self.voices[:, 0] < 0.5])
        gains = np.minimum(np.quantile(ratios, 0.6), MISSING_RATIO * ratios).astype(np.float32)
        heard = Spectrogram(bands * gains[:, None] + np.resize(channel.noise, bands.shape))
        nowhere = self.voices[:, :0]  # A seat in another recording says nothing of this one.
        return embed(heard.for_speakers, heard.level, self.voices, nowhere, nowhere, self.spans)


def _mean_spectrum(bands: Real) -> Real:
    spectrum = bands.mean(axis=(0, 2))
    return np.asarray(spectrum + np.float32(1e-7) * spectrum.mean())
