"""The job for one mixture: read it, separate it, write its outputs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio import AudioWriter, open_audio
from cmfsep.audio.formats import VIDEO_FORMATS
from cmfsep.audio.labels import format_audacity, format_rttm
from cmfsep.audio.leftovers import note_leftovers
from cmfsep.audio.reading import AudioFile
from cmfsep.audio.recording import Excerpt
from cmfsep.batch.jobs import Job, Outcome, Recipe, Source
from cmfsep.batch.naming import Outputs
from cmfsep.batch.sources import load_sources
from cmfsep.errors import CmfsepError, describe
from cmfsep.plots import SeparationPlot
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.separation.separator import SURVEY_SHARE, Separator
from cmfsep.separation.survey import Survey
from cmfsep.stems import REMIX
from cmfsep.system.outputs import atomic_outputs
from cmfsep.transcription.formats import FORMATS

# Where each pass ends on the progress bar.
OPENED, TRAINED, SEPARATED = 0.05, 0.08, 0.95
UNHEARD = 0.05  # of the bar is all of those, if a transcript follows


def run(recipe: Recipe, jobs: Sequence[Job], progress: Progress) -> Iterator[Outcome]:
    """Do the jobs one after another, each on all cores."""
    ready = TRAINED / len(jobs) / 2
    worker = Worker(recipe, progress=part_of(progress, 0, ready))
    rest = part_of(progress, ready, 1)
    for done, job in enumerate(jobs):
        yield worker.do(job, part_of(rest, done / len(jobs), (done + 1) / len(jobs)))


class Worker:
    """Loads the recipe's sources once, and raises if they are bad. A job's own faults fail only that job."""

    def __init__(self, recipe: Recipe, threads: int | None = None, progress: Progress = no_progress) -> None:
        self.recipe, self._threads = recipe, threads
        self.notes: list[str] = []  # for the user, until an outcome takes them
        self._common = load_sources(recipe.sources, {}, self.notes.append, progress)
        self._separator: Separator | None = None
        self._recogniser: Any = None
        self._sources: Mapping[str, Source] = {}  # that it has beside the common ones
        if self._common:
            self._separator_for({}, no_progress)

    def do(self, job: Job, progress: Progress = no_progress) -> Outcome:
        start = time.perf_counter()
        self.notes += job.notes
        try:
            outcome = _outcome(job, self._do(job, progress))
        except (CmfsepError, OSError) as failure:
            outcome = Outcome(job, "failed", error=describe(failure))
        except MemoryError as failure:
            outcome = Outcome(job, "failed", error=f"{job.mixture}: {describe(failure)}")
        notes, self.notes = tuple(self.notes), []
        return replace(outcome, seconds=time.perf_counter() - start, notes=notes)

    def _do(self, job: Job, progress: Progress) -> Survey:
        paths, renamed = job.outputs.paths, partial(self._note_leftovers, job)
        middle = UNHEARD if job.outputs.transcripts else 1
        separating = part_of(progress, 0, middle)
        with (
            atomic_outputs(paths, [job.mixture], tidy=False, then=renamed) as temporaries,
            open_audio(
                job.mixture, stream=self.recipe.stream, progress=part_of(separating, 0, OPENED)
            ) as file,
        ):
            self.notes += file.notes
            temporary = dict(zip(paths, temporaries, strict=True))
            survey = self._separate(
                job, file, job.outputs.moved(lambda path: temporary.get(path, path)), separating
            )
            written = job.outputs.only(survey.names)
            unfound = [path for path in paths if path not in written.paths]
            # An earlier transcript goes too, or after a failure it would pass for that of these stems.
            for path in *unfound, *written.transcripts.values():
                temporaries.remove(temporary[path])
            old = [path for path in unfound if path.exists()]
        self.notes += [f"{path}: is removed, as it was of an earlier run with more talkers" for path in old]
        if written.transcripts:
            try:
                self._transcribe(written, survey, part_of(progress, middle, 1))
            except (CmfsepError, OSError, MemoryError) as error:
                raise CmfsepError(
                    f"{job.mixture}: has its stems, but no transcript: {describe(error)}"
                ) from error
        return survey

    def _separate(self, job: Job, mixture: AudioFile, files: Outputs, progress: Progress) -> Survey:
        """`files` are the temporary ones."""
        recipe, part = self.recipe, Excerpt(mixture, self.recipe.start, self.recipe.end)
        labels = job.labels.turns(mixture.length / mixture.rate) if job.labels else []
        finish = SEPARATED if files.plot else 1
        surveyed = TRAINED + (finish - TRAINED) * _survey_share(part.length / mixture.length)
        metadata = mixture.metadata.excerpt(part.first, part.length)
        with ExitStack() as stack:

            @cache
            def writers(name: str) -> list[AudioWriter]:
                file, path = (
                    outputs.stems.get(name) or str(outputs.remix) for outputs in (files, job.outputs)
                )
                start = partial(AudioWriter, rate=part.rate, channels=part.channels, metadata=metadata)
                found = [stack.enter_context(start(file, format=recipe.format, name=path))]
                if video := job.outputs.videos.get(name):
                    picture, format = mixture.picture(video.suffix), VIDEO_FORMATS[video.suffix]
                    found.append(
                        stack.enter_context(
                            start(files.videos[name], format=format, name=video, picture=picture)
                        )
                    )
                return found

            for name in next(iter(files.stems)), *files.videos:
                writers(name)  # a format that cannot hold this audio is refused before the work
            separator = self._separator_for(job.sources, part_of(progress, OPENED, TRAINED))
            surveying = part_of(progress, TRAINED, surveyed)
            survey = separator.survey(mixture, surveying, labels=labels, turns=bool(files.plot or files.rttm))
            self.notes += survey.notes
            for wanted, purpose in (recipe.turn_down, "turn down"), (files.videos, "put under its picture"):
                for name in sorted(wanted.keys() & (files.stems.keys() - survey.names)):
                    self.notes.append(f"{mixture.name}: has no {name} to {purpose}")
            names = [*survey.names, REMIX] if files.remix else survey.names
            plot = SeparationPlot(part, names, survey.turns) if files.plot else None
            separating, written = part_of(progress, surveyed, finish), 0
            for stems in separator.stream(
                mixture, separating, survey=survey, start=recipe.start, end=recipe.end
            ):
                tracks = [*stems, self._remix(stems, survey.names)] if files.remix else list(stems)
                for name, track in zip(names, tracks, strict=True):
                    for writer in writers(name):
                        writer.write(track)
                if plot:
                    plot.add(tracks)
                written += stems.shape[1]
        if written != part.length:
            raise CmfsepError(f"{mixture.name}: has {part.length} samples but gave {written}; this is a bug")
        if plot and files.plot:
            plot.save(files.plot, part_of(progress, finish, 1))
        if files.rttm and files.audacity:
            files.rttm.write_bytes(format_rttm(survey.turns, job.name).encode(errors="replace"))
            files.audacity.write_bytes(format_audacity(survey.turns).encode(errors="replace"))
        return survey

    def _transcribe(self, outputs: Outputs, survey: Survey, progress: Progress) -> None:
        """From the stems as they were written. As with turns, a preview's times are the whole's."""
        from cmfsep.recogniser import Recogniser
        from cmfsep.transcription.transcriber import hear_stems

        recipe, start = self.recipe, self.recipe.start or 0
        self._recogniser = self._recogniser or Recogniser(str(recipe.recogniser), language=recipe.language)
        turns = [turn._replace(start=turn.start - start, end=turn.end - start) for turn in survey.turns]
        with ExitStack() as stack:
            stems = {name: stack.enter_context(open_audio(outputs.stems[name])) for name in survey.names}
            lines = hear_stems(stems, survey.plan.voices, turns, self._recogniser, progress)
        lines = [x._replace(start=round(x.start + start, 3), end=round(x.end + start, 3)) for x in lines]
        with atomic_outputs(outputs.transcripts.values(), tidy=False) as files:
            for suffix, file in zip(outputs.transcripts, files, strict=True):
                file.write_bytes(FORMATS[suffix](lines).encode(errors="replace"))

    def _separator_for(self, sources: Mapping[str, Source], progress: Progress) -> Separator:
        """Only the latest is kept, so that memory does not grow with a set's talkers."""
        if self._separator and list(sources.items()) == list(self._sources.items()):
            return self._separator
        self._separator = None  # before the next is made
        settings = self.recipe.settings
        bases = load_sources(sources, self._common, self.notes.append, progress)
        self._separator, self._sources = Separator(bases, settings, threads=self._threads), sources
        return self._separator

    def _remix(self, stems: Real, names: Sequence[str]) -> Real:
        gains = [10 ** (-self.recipe.turn_down.get(name, 0) / 20) for name in names]
        return np.asarray(np.einsum("s,snc->nc", np.array(gains, np.float32), stems))

    def _note_leftovers(self, job: Job) -> None:
        if folder := job.outputs.folder:
            labels = [Path(job.labels.file)] if job.labels else []
            if old := note_leftovers(folder, [*job.outputs.paths, job.mixture, *labels], job.outputs.tail):
                names = ", ".join(str(path.relative_to(folder)) for path in old[:5]) + " and more" * (
                    len(old) > 5
                )
                self.notes.append(f"{folder}: also holds {names}, which this run did not write")


def _outcome(job: Job, survey: Survey) -> Outcome:
    turns = [
        {"start": round(start, 3), "end": round(end, 3), "name": name, "confidence": confidence}
        for (start, end, name), confidence in zip_longest(survey.turns, survey.turn_confidences)
    ]
    return Outcome(
        job,
        "done",
        plan=survey.plan.report(),
        stems=survey.plan.stems,
        talkers=survey.plan.talkers,
        confidence=survey.confidence,
        turns=turns,
        matches={name: match._asdict() for name, match in survey.matches.items()},
    )


def _survey_share(fraction: float) -> float:
    """Of the time, when the whole is surveyed and this fraction of it is separated."""
    return SURVEY_SHARE / (SURVEY_SHARE + (1 - SURVEY_SHARE) * fraction)
