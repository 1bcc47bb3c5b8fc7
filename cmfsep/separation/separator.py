"""Separate a mixture of any length: survey all of it, then fit and render it a segment at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_callback, check_flag, check_type, check_whole
from cmfsep.arrays import Real
from cmfsep.audio.recording import ArrayRecording, Block, Recording, RecordingPart, check_spectrum_rate
from cmfsep.bases.stored import Bases
from cmfsep.core.rendering import model_alone, share_out
from cmfsep.enhancement.dereverberation import late_echo
from cmfsep.errors import CmfsepError
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.separation.plan import Plan
from cmfsep.separation.samples import Samples, checked_bases
from cmfsep.separation.segments import AT_ONCE, stream_segments
from cmfsep.separation.survey import Survey, make_survey
from cmfsep.separation.voice_activity import stem_activity
from cmfsep.settings import Settings
from cmfsep.spatial.images import separate_segment
from cmfsep.system.processors import count_cores
from cmfsep.system.threads import Threads, serial_blas
from cmfsep.turns import Turn, checked_labels

MAX_THREADS = 1024
# Neighbouring segments share so many windows of the STFT, across which their stems are faded.
SHARED_WINDOWS = 4
# The progress bar gives the survey this share of the time.
SURVEY_SHARE = 0.3


class Separator:
    """Separates any number of mixtures with the same sources, preparing their bases once.

    threads: the most to use; by default, one for each core. The result does not depend on it.
    """

    def __init__(
        self,
        bases: Mapping[str, Bases] | None = None,
        settings: Settings | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        self.bases = checked_bases(bases)
        self.settings = Settings() if settings is None else settings
        check_type("settings", self.settings, Settings, "cmfsep.Settings")
        if threads is not None:
            check_whole("threads", threads, 1, MAX_THREADS)
        self.threads = Threads(threads or count_cores())
        self._segment_threads = Threads(min(self.threads.count, AT_ONCE))
        self._samples = Samples(self.bases, self.settings.hop, self.threads)

    def __reduce__(self) -> tuple[Callable[..., "Separator"], tuple[object, ...]]:
        """For a process pool. The copy starts its own threads, and prepares the bases again."""
        return partial(type(self), threads=self.threads.count), (self.bases, self.settings)

    def separate(
        self, mixture: ArrayLike, rate: int, progress: Progress = no_progress, *, labels: Sequence[Turn] = ()
    ) -> dict[str, Real]:
        """Return each source's stem by name, in the mixture's shape. Doubts go to the "cmfsep" logger."""
        check_callback("progress", progress)
        recording = ArrayRecording(mixture, rate, "the mixture")
        survey = self.survey(recording, part_of(progress, 0, SURVEY_SHARE), labels=labels, turns=False)
        _tell(survey)
        blocks = self.stream(recording, part_of(progress, SURVEY_SHARE, 1), survey=survey)
        stems = np.concatenate(list(blocks), axis=1)
        return {name: stem.reshape(np.shape(mixture)) for name, stem in zip(survey.names, stems, strict=True)}

    def survey(
        self,
        mixture: Recording,
        progress: Progress = no_progress,
        *,
        labels: Sequence[Turn] = (),
        turns: bool = True,
    ) -> Survey:
        """Analyse all of the mixture, and find who speaks when. Labels are evidence of that, not the truth.

        turns: whether the survey must list them. If this is no conversation, that takes a separation.
        """
        check_callback("progress", progress)
        check_flag("turns", turns)
        _check_recording(mixture)
        labels = checked_labels(labels, mixture.length / mixture.rate)
        middle = 0.8 if turns else 1
        with serial_blas():
            survey = make_survey(mixture, labels, self._samples, self.settings, part_of(progress, 0, middle))
        if survey.turns or not turns or not self.bases:
            return survey
        stems = self.stream(mixture, part_of(progress, middle, 1), survey=survey)
        named = [name for name in survey.names if name != self.settings.other_name or name in self.bases]
        return replace(survey, turns=stem_activity(stems, mixture, named))

    def stream(
        self,
        mixture: Recording,
        progress: Progress = no_progress,
        *,
        survey: Survey | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> Iterator[Real]:
        """Yield the stems in consecutive blocks of (sources, samples, channels).

        survey: of this mixture, if it has been made already.
        start, end: in seconds, to separate only that part. The survey is still of the whole.
        """
        check_callback("progress", progress)
        _check_recording(mixture)
        part = RecordingPart(mixture, start, end)
        if survey is None:
            survey = self.survey(mixture, part_of(progress, 0, SURVEY_SHARE), turns=False)
            progress = part_of(progress, SURVEY_SHARE, 1)
            _tell(survey)
        check_type("survey", survey, Survey, "what Separator.survey returned")
        stft, whole = survey.stft, self.settings.resynthesis == "mixture"

        def work(audio: Block, first: int) -> Real:
            seconds = (part.first + first + stft.centres(len(audio))) / mixture.rate
            split = partial(survey.split, seconds=seconds, render=share_out if whole else model_alone)
            stems = separate_segment(
                split,
                len(survey.names),
                stft,
                audio,
                mixture.rate,
                survey.downmix,
                whole=whole,
                within=survey.within,
                bins=max(engine.bins for engine in survey.engines),
            )
            if survey.plan.echo:
                _move_echo(stems, survey.plan, mixture.rate)
            return stems

        shared = SHARED_WINDOWS * stft.size
        yield from stream_segments(part, work, len(survey.names), shared, self._segment_threads, progress)


def separate(
    mixture: ArrayLike,
    rate: int,
    bases: Mapping[str, Bases] | None = None,
    *,
    labels: Sequence[Turn] = (),
    progress: Progress = no_progress,
    **settings: Any,
) -> dict[str, Real]:
    """Return each source's stem by name, in the mixture's shape. Other keywords are those of `Settings`."""
    known = [field.name for field in fields(Settings)]
    if unknown := settings.keys() - known:
        raise CmfsepError(f"there is no setting {min(unknown)!r}; expected one of {', '.join(known)}")
    return Separator(bases, Settings(**settings)).separate(mixture, rate, progress, labels=labels)


def _move_echo(stems: Real, plan: Plan, rate: int) -> None:
    """stems: (stems, samples, channels). Each voice has a seat of its own, and so its own echo."""
    for name in (name for name in plan.voices if name != plan.echo):
        echo = late_echo(stems[plan.stems.index(name)], rate)
        stems[plan.stems.index(name)] -= echo
        stems[plan.stems.index(plan.echo)] += echo


def _tell(survey: Survey) -> None:
    for note in survey.notes:
        logging.getLogger("cmfsep").warning("%s", note)


def _check_recording(mixture: Recording) -> None:
    if not hasattr(mixture, "blocks"):
        raise CmfsepError(f"mixture is of type {type(mixture).__name__}; expected what open_audio returns")
    check_spectrum_rate(mixture.name, mixture.rate)
