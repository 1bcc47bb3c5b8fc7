"""The one pass over a whole recording, in which its speech is detected and embedded."""

from dataclasses import dataclass, replace

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio.recording import Recording
from cmfsep.diarization.detection import Voices, count_voices, without_faint_speech
from cmfsep.diarization.embedding import Segments, cut, embed
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import Chunk, map_chunks, near_the_peak
from cmfsep.diarization.reflections import ripples
from cmfsep.diarization.spatial_features import directions
from cmfsep.dsp.levels import loud_level
from cmfsep.progress import Progress, no_progress
from cmfsep.system.threads import Threads

# The speech detector and its features hear so many frames on either side of the one that they judge.
DETECTOR_FRAMES = 190
# The speaker network hears so many.
SPEAKER_FRAMES = 8


@dataclass(frozen=True)
class Scan:
    voices: Voices
    segments: Segments


def scan(downmix: Recording, threads: Threads, progress: Progress = no_progress) -> Scan:
    """downmix: at diarization's rate, with any sides after it."""
    chunks = map_chunks(_scan_chunk, downmix, DETECTOR_FRAMES, threads, progress)
    voices_of_chunks, levels, segments_of_chunks = zip(*chunks, strict=True)
    voices, level = np.concatenate(voices_of_chunks), np.concatenate(levels)
    segments = Segments.join(segments_of_chunks)
    if len(segments):
        voices = without_faint_speech(voices, level - loud_level(segments.level))
        segments = segments[segments.means(voices[:, :1].astype(np.float32))[:, 0] < 0.5]
    return Scan(voices, segments)


def _scan_chunk(chunk: Chunk) -> tuple[Voices, Real, Segments]:
    spectrogram, own = Spectrogram.of(chunk.audio[:, 0]), chunk.own
    voices = count_voices(spectrogram)
    speech = near_the_peak(spectrogram.level) & (voices[:, 0] < 0.5)
    near = slice(max(own.start - SPEAKER_FRAMES, 0), own.stop + SPEAKER_FRAMES)
    spans = cut(speech[own]) + own.start - near.start
    seat = ripples(chunk.audio[:, 0]), directions(chunk.audio)
    features, level, near_voices, ripple, places = (
        array[near] for array in (spectrogram.for_speakers, spectrogram.level, voices, *seat)
    )
    segments = embed(features, level, near_voices, ripple, places, spans)
    segments = replace(segments, spans=spans + near.start + chunk.first)
    return voices[own].astype(np.float16), spectrogram.level[own], segments
