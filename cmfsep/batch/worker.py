"""The job for one mixture: read it, separate it, write its outputs."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from cmfsep.arrays import Real
from cmfsep.audio import open_audio
from cmfsep.audio.leftovers import note_leftovers
from cmfsep.audio.reading import AudioFile
from cmfsep.audio.recording import RecordingPart
from cmfsep.batch.clips import write_clips
from cmfsep.batch.jobs import Job, Outcome, Recipe, SourcePath
from cmfsep.batch.naming import Outputs
from cmfsep.batch.sources import load_sources
from cmfsep.batch.tracks import Writers, with_level_mix, with_remix
from cmfsep.batch.transcripts import keep_edited, write_transcripts
from cmfsep.errors import CmfsepError, describe
from cmfsep.finishing.spool import Spool
from cmfsep.labels.files import format_audacity, format_rttm
from cmfsep.lines import Cue
from cmfsep.plots import SeparationPlot
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.separation.separator import SURVEY_SHARE, Separator
from cmfsep.separation.survey import Survey
from cmfsep.stems import REMIX
from cmfsep.system.outputs import atomic_outputs

# Each pass ends at this share of the progress bar.
OPENED = 0.05
TRAINED = 0.08
SEPARATED = 0.95
STEMS_SHARE = 0.05  # If a transcript follows, all of those passes together take only this share.

LISTED_FILES = 5  # A message names no more files than this.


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
        self.notes: list[str] = []  # These wait here until an outcome takes them to the user.
        self._common = load_sources(recipe.sources, {}, self.notes.append, progress)
        self._separator: Separator | None = None
        self._recogniser: Any = None
        self._sources: Mapping[str, SourcePath] = {}  # The separator has these beside the common ones.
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
        """The stems come first, so that they stay if the transcript or the clips fail."""
        middle = STEMS_SHARE if job.outputs.transcripts else 1
        with ExitStack() as stack:
            survey, spool = self._write_stems(job, stack, part_of(progress, 0, middle))
            cues, failed = None, "transcript"
            try:
                if job.outputs.transcripts:
                    cues = self._transcribe(job, survey, part_of(progress, middle, 1))
                    write_transcripts(job.outputs.transcripts, cues)
                if spool and job.outputs.clips:
                    failed = "clips"
                    if not write_clips(job, spool, survey, self.recipe.format, self.recipe.start or 0, cues):
                        self.notes.append(f"{job.mixture}: has no clips, as no speech was found in it")
            except (CmfsepError, OSError, MemoryError) as error:
                raise CmfsepError(
                    f"{job.mixture}: has its stems, but no {failed}: {describe(error)}"
                ) from error
        return survey

    def _write_stems(self, job: Job, stack: ExitStack, progress: Progress) -> tuple[Survey, Spool | None]:
        """With their remix, turns, picture and videos. The spool lasts as long as the stack."""
        paths, renamed = job.outputs.paths, partial(self._note_leftovers, job)
        with (
            atomic_outputs(paths, [job.mixture], tidy=False, then=renamed) as temporaries,
            open_audio(job.mixture, stream=self.recipe.stream, progress=part_of(progress, 0, OPENED)) as file,
        ):
            self.notes += file.notes
            temporary = dict(zip(paths, temporaries, strict=True))
            files = job.outputs.moved(lambda path: temporary.get(path, path))
            survey, spool = self._separate(job, file, files, stack, progress)
            written = job.outputs.only(survey.names)
            unfound = [path for path in paths if path not in written.paths]
            self.notes += keep_edited(written.transcripts)
            # Old transcripts and clips' manifests go too, or after a failure they would pass for this run's.
            for path in filter(None, (*unfound, *written.transcripts.values(), written.clips)):
                temporaries.remove(temporary[path])
            old = [path for path in unfound if path.exists()]
        self.notes += [f"{path}: is removed, as it was of an earlier run with more talkers" for path in old]
        return survey, spool

    def _separate(
        self, job: Job, mixture: AudioFile, files: Outputs, lasting: ExitStack, progress: Progress
    ) -> tuple[Survey, Spool | None]:
        """`files` are the temporary ones."""
        recipe, part = self.recipe, RecordingPart(mixture, self.recipe.start, self.recipe.end)
        finish = SEPARATED if files.plot else 1
        surveyed = TRAINED + (finish - TRAINED) * _survey_share(part.length / mixture.length)
        with ExitStack() as stack:
            writers = Writers(mixture, part, recipe, files, job.outputs, stack)
            separator = self._separator_for(job.sources, part_of(progress, OPENED, TRAINED))
            survey = self._survey(job, mixture, separator, part_of(progress, TRAINED, surveyed))
            blocks = separator.stream(
                mixture,
                part_of(progress, surveyed, finish),
                survey=survey,
                start=recipe.start,
                end=recipe.end,
            )
            spool = None
            if recipe.level is not None or files.clips:
                folder = files.stems[survey.names[0]].parent
                spool = lasting.enter_context(
                    closing(Spool(folder, len(survey.names), part.rate, part.channels))
                )
            names = [*survey.names, REMIX] if files.remix else survey.names
            plot = SeparationPlot(part, names, survey.turns) if files.plot else None
            written = 0
            for tracks in self._tracks(blocks, spool, survey, files):
                for name, track in zip(names, tracks, strict=True):
                    writers.write(name, track)
                if plot:
                    plot.add(tracks)
                written += len(tracks[0])
            self.notes += writers.notes
        if written != part.length:
            raise CmfsepError(f"{mixture.name}: has {part.length} samples but gave {written}; this is a bug")
        if plot and files.plot:
            plot.save(files.plot, part_of(progress, finish, 1))
        if files.rttm and files.audacity:
            files.rttm.write_bytes(format_rttm(survey.turns, job.name).encode(errors="replace"))
            files.audacity.write_bytes(format_audacity(survey.turns).encode(errors="replace"))
        return survey, spool

    def _survey(self, job: Job, mixture: AudioFile, separator: Separator, progress: Progress) -> Survey:
        outputs, labels = job.outputs, job.labels.turns(mixture.length / mixture.rate) if job.labels else []
        needs_turns = bool(outputs.plot or outputs.rttm or outputs.clips)
        survey = separator.survey(mixture, progress, labels=labels, turns=needs_turns)
        self.notes += survey.notes
        for wanted, purpose in (
            (self.recipe.turn_down, "turn down"),
            (outputs.videos, "put under its picture"),
        ):
            for name in sorted(wanted.keys() & (outputs.stems.keys() - survey.names)):
                self.notes.append(f"{mixture.name}: has no {name} to {purpose}")
        return survey

    def _tracks(
        self, blocks: Iterable[Real], spool: Spool | None, survey: Survey, files: Outputs
    ) -> Iterator[list[Real]]:
        """Blocks of each stem, and then of the remix if there is one."""
        if spool:
            for block in blocks:
                spool.add(block)
            blocks = spool.blocks()
        if spool and self.recipe.level is not None:
            return with_level_mix(spool, survey.plan, self.recipe, under_picture=REMIX in files.videos)
        return with_remix(blocks, survey.names, self.recipe) if files.remix else map(list, blocks)

    def _transcribe(self, job: Job, survey: Survey, progress: Progress) -> list[Cue]:
        """From the stems as they were written. As with turns, a preview's times are the whole's."""
        from cmfsep.recogniser import Recogniser
        from cmfsep.transcription.corrections import notes_on_corrections, with_corrections
        from cmfsep.transcription.transcriber import cues_of, hear_stems

        recipe, start = self.recipe, self.recipe.start or 0
        self._recogniser = self._recogniser or Recogniser(recipe.recogniser, language=recipe.language)
        turns = [turn._replace(start=turn.start - start, end=turn.end - start) for turn in survey.turns]
        with ExitStack() as stack:
            stems = {name: stack.enter_context(open_audio(job.outputs.stems[name])) for name in survey.names}
            heard = hear_stems(stems, survey.plan.voices, turns, self._recogniser, progress).shifted(start)
        if job.labels:
            end = recipe.end or math.inf
            said = [(turn, text) for turn, text in job.labels.said if turn.end > start and turn.start < end]
            if said:
                self.notes += [f"{job.labels.file}: {x}" for x in notes_on_corrections(heard.words, said)]
                return cues_of(with_corrections(heard.words, said))
        if heard.note:
            self.notes.append(f"{job.mixture}: {heard.note}")
        return cues_of(heard.words)

    def _separator_for(self, sources: Mapping[str, SourcePath], progress: Progress) -> Separator:
        """Only the latest is kept, so that memory does not grow with a set's talkers."""
        if self._separator and list(sources.items()) == list(self._sources.items()):
            return self._separator
        self._separator = None  # Its memory is freed before the next is made.
        settings = self.recipe.settings
        bases = load_sources(sources, self._common, self.notes.append, progress)
        self._separator, self._sources = Separator(bases, settings, threads=self._threads), sources
        return self._separator

    def _note_leftovers(self, job: Job) -> None:
        if folder := job.outputs.folder:
            labels = [Path(job.labels.file)] if job.labels else []
            if old := note_leftovers(folder, [*job.outputs.paths, job.mixture, *labels], job.outputs.tail):
                names = ", ".join(str(path.relative_to(folder)) for path in old[:LISTED_FILES])
                if len(old) > LISTED_FILES:
                    names += " and more"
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
