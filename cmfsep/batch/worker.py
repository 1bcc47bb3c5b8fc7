"""The job for one mixture: read it, separate it, write its outputs."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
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
from cmfsep.errors import CmfsepError, describe, first_of
from cmfsep.finishing.spool import Spool
from cmfsep.labels.files import format_audacity, format_rttm
from cmfsep.lines import Cue
from cmfsep.plots import SeparationPlot
from cmfsep.progress import Progress, no_progress, nth_part, part_of
from cmfsep.separation.separator import SURVEY_SHARE, Separator
from cmfsep.separation.survey import Survey
from cmfsep.stems import REMIX
from cmfsep.system.outputs import atomic_outputs
from cmfsep.system.threads import Threads

OPENED = 0.05  # The progress bar stands here when the mixture has been opened.
TRAINED = 0.08  # It stands here when the mixture's own sources have been trained.
SEPARATED = 0.95  # It stands here when the stems are written, if a plot is still to be drawn.
STEMS_SHARE = 0.05  # If a transcript follows, all the work on the stems takes only this share of the bar.
LISTED_FILES = 5  # A message names no more files than this.


def run(recipe: Recipe, jobs: Sequence[Job], progress: Progress) -> Iterator[Outcome]:
    """Do the jobs one after another, each on all cores."""
    loaded = TRAINED / len(jobs) / 2
    worker = Worker(recipe, progress=part_of(progress, 0, loaded))
    working = part_of(progress, loaded, 1)
    for index, job in enumerate(jobs):
        yield worker.do(job, nth_part(working, index, len(jobs)))


class Worker:
    """Loads the recipe's sources once, and raises if they are bad. A job's own faults fail only that job."""

    def __init__(self, recipe: Recipe, threads: int | None = None, progress: Progress = no_progress) -> None:
        self.recipe, self._threads = recipe, threads
        self.notes: list[str] = []  # These wait here until an outcome takes them to the user.
        self._common = load_sources(recipe.sources, {}, self.notes.append, progress)
        self._separator: Separator | None = None
        self._recogniser: Any = None
        self._sources: Mapping[str, SourcePath] = {}  # The separator was made for these and the common ones.
        if self._common:  # Bases that do not go together fail here, once, and not in every job.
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
        stems_share = STEMS_SHARE if job.outputs.transcripts else 1
        with ExitStack() as stack:
            survey, spool = self._write_stems(job, stack, part_of(progress, 0, stems_share))
            cues = None
            if job.outputs.transcripts:
                from cmfsep.batch.transcripts import write_transcripts

                with _after_stems(job, "transcript"):
                    cues = self._transcribe(job, survey, part_of(progress, stems_share, 1))
                    write_transcripts(job.outputs.transcripts, cues)
            if spool and job.outputs.clips:
                with _after_stems(job, "clips"):
                    count = write_clips(job, spool, survey, self.recipe.format, self.recipe.start or 0, cues)
                if count == 0:
                    self.notes.append(f"{job.mixture}: has no clips, as no speech was found in it")
        return survey

    def _write_stems(self, job: Job, stack: ExitStack, progress: Progress) -> tuple[Survey, Spool | None]:
        """Write the stems with their remix, turns, plot and videos. `stack` will close the spool."""
        paths, after_renaming = job.outputs.paths, partial(self._note_leftovers, job)
        with (
            atomic_outputs(paths, [job.mixture], tidy=False, then=after_renaming) as wanted,
            open_audio(job.mixture, stream=self.recipe.stream, progress=part_of(progress, 0, OPENED)) as file,
        ):
            self.notes += file.notes
            temporaries = dict(zip(paths, wanted, strict=True))
            survey, spool = self._separate(job, file, temporaries, stack, progress)
            written = job.outputs.only(survey.names)
            of_absent_talkers = [path for path in paths if path not in written.paths]
            if written.transcripts:
                from cmfsep.batch.transcripts import keep_edited

                self.notes += keep_edited(written.transcripts)
            # An output that is no longer wanted is removed. That goes for the old transcripts and the
            # old clips' manifest too, or after a failure they would pass for this run's.
            for path in filter(None, (*of_absent_talkers, *written.transcripts.values(), written.clips)):
                wanted.remove(temporaries[path])
            old = [path for path in of_absent_talkers if path.exists()]
        self.notes += [f"{path}: is removed, as it was of an earlier run with more talkers" for path in old]
        return survey, spool

    def _separate(
        self,
        job: Job,
        mixture: AudioFile,
        temporaries: Mapping[Path, Path],
        stack: ExitStack,
        progress: Progress,
    ) -> tuple[Survey, Spool | None]:
        """Write each output to its temporary file. The spool keeps the stems, if they must be read again."""
        recipe, outputs = self.recipe, job.outputs
        part = RecordingPart(mixture, recipe.start, recipe.end)
        separated = SEPARATED if outputs.plot else 1
        surveyed = TRAINED + (separated - TRAINED) * _survey_share(part.length / mixture.length)
        with ExitStack() as open_writers:
            writers = Writers(mixture, part, recipe, outputs, temporaries, open_writers)
            separator = self._separator_for(job.sources, part_of(progress, OPENED, TRAINED))
            survey = self._survey(job, mixture, separator, part_of(progress, TRAINED, surveyed))
            streaming = part_of(progress, surveyed, separated)
            blocks = separator.stream(mixture, streaming, survey=survey, start=recipe.start, end=recipe.end)
            spool = None
            if recipe.level is not None or outputs.clips:
                folder = temporaries[outputs.stems[survey.names[0]]].parent
                spool = Spool(folder, len(survey.names), part.rate, part.channels)
                stack.callback(spool.close)
            names = [*survey.names, REMIX] if outputs.remix else survey.names
            plot = SeparationPlot(part, names, survey.turns) if outputs.plot else None
            written = 0
            for tracks in self._tracks(blocks, spool, survey, outputs, separator.threads):
                for name, track in zip(names, tracks, strict=True):
                    writers.write(name, track)
                if plot:
                    plot.add(tracks)
                written += len(tracks[0])
            self.notes += writers.notes
        if written != part.length:
            raise CmfsepError(f"{mixture.name}: has {part.length} samples but gave {written}; this is a bug")
        if plot and outputs.plot:
            plot.save(temporaries[outputs.plot], part_of(progress, separated, 1))
        if outputs.rttm and outputs.audacity:
            temporaries[outputs.rttm].write_bytes(
                format_rttm(survey.turns, job.name).encode(errors="replace")
            )
            temporaries[outputs.audacity].write_bytes(format_audacity(survey.turns).encode(errors="replace"))
        return survey, spool

    def _survey(self, job: Job, mixture: AudioFile, separator: Separator, progress: Progress) -> Survey:
        outputs = job.outputs
        labels = job.labels.turns(mixture.length / mixture.rate) if job.labels else []
        needs_turns = bool(outputs.plot or outputs.rttm or outputs.clips)
        survey = separator.survey(mixture, progress, labels=labels, turns=needs_turns)
        self.notes += survey.notes
        absent = outputs.stems.keys() - survey.names
        for name in sorted(absent & self.recipe.turn_down.keys()):
            self.notes.append(f"{mixture.name}: has no {name} to turn down")
        for name in sorted(absent & outputs.videos.keys()):
            self.notes.append(f"{mixture.name}: has no {name} to put under its picture")
        return survey

    def _tracks(
        self, blocks: Iterable[Real], spool: Spool | None, survey: Survey, outputs: Outputs, threads: Threads
    ) -> Iterator[list[Real]]:
        """Blocks of each stem, and then of the remix if there is one."""
        if spool:
            for block in blocks:
                spool.add(block)
            blocks = spool.blocks()
        if spool and self.recipe.level is not None:
            return with_level_mix(spool, survey.plan, self.recipe, outputs, threads, self.notes.append)
        return with_remix(blocks, survey.names, self.recipe) if outputs.remix else map(list, blocks)

    def _transcribe(self, job: Job, survey: Survey, progress: Progress) -> list[Cue]:
        """Transcribe the stems' files. Times count from the start of the recording, even in a preview."""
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
        """Only the latest separator is kept, so that memory does not grow with a set's talkers."""
        if self._separator and list(sources.items()) == list(self._sources.items()):
            return self._separator
        self._separator = None  # Its memory is freed before the next is made.
        bases = load_sources(sources, self._common, self.notes.append, progress)
        self._separator, self._sources = (
            Separator(bases, self.recipe.settings, threads=self._threads),
            sources,
        )
        return self._separator

    def _note_leftovers(self, job: Job) -> None:
        if folder := job.outputs.folder:
            labels = [Path(job.labels.file)] if job.labels else []
            if old := note_leftovers(folder, [*job.outputs.paths, job.mixture, *labels], job.outputs.tail):
                names = first_of([str(path.relative_to(folder)) for path in old], LISTED_FILES)
                self.notes.append(f"{folder}: also holds {names}, which this run did not write")


@contextmanager
def _after_stems(job: Job, output: str) -> Iterator[None]:
    """If making this output fails, say that the stems are there all the same."""
    try:
        yield
    except (CmfsepError, OSError, MemoryError) as error:
        raise CmfsepError(f"{job.mixture}: has its stems, but no {output}: {describe(error)}") from error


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
    """The survey's share of the time, if all of a mixture is surveyed and this fraction is separated."""
    return SURVEY_SHARE / (SURVEY_SHARE + (1 - SURVEY_SHARE) * fraction)
