"""Training on audio files."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from cmfsep.audio import open_audio
from cmfsep.audio.recording import Recording
from cmfsep.bases.stored import Bases
from cmfsep.labels.files import Labels
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.training.learning import train_recordings
from cmfsep.training.ranges import Range, Spliced, alone

OPENING = 0.2  # of the time, roughly: a file is decoded once as it is opened


class TrainingFiles:
    """Audio files, each open only while it is read. `notify` is told what a user should know of them."""

    def __init__(
        self, paths: Sequence[Path], notify: Callable[[str], None], stream: int | None = None
    ) -> None:
        self._paths, self._notify, self._stream = paths, notify, stream
        self._told: set[str] = set()

    def train(self, ranges: Sequence[Range] = (), *, progress: Progress, **options: Any) -> Bases:
        """On these ranges, or on everything. Options are those of `train_recordings`."""
        opened = OPENING / len(self._paths)  # the later files open while the bar is moving anyway

        def each() -> Generator[Recording, None, None]:
            for number, path in enumerate(self._paths):
                with self._open(path, no_progress if number else part_of(progress, 0, opened)) as file:
                    yield Spliced(file, ranges) if ranges else file

        with closing(each()) as recordings:
            return train_recordings(
                recordings, len(self._paths), progress=part_of(progress, opened, 1), **options
            )

    def train_talkers(
        self, labels: Mapping[Path, Labels], talkers: Sequence[str], *, progress: Progress, **options: Any
    ) -> Iterator[Bases]:
        """Each talker in turn, on the stretches that they have alone."""

        def each(talker: str, paths: list[Path]) -> Generator[Recording, None, None]:
            for path in paths:
                with nullcontext(only) if only else self._open(path) as file:
                    if ranges := alone(labels[path].turns(file.length / file.rate), talker):
                        yield Spliced(file, ranges)

        with ExitStack() as stack:
            only = None
            if len(self._paths) == 1:  # it stays open, as it may be standard input
                only = stack.enter_context(self._open(self._paths[0], part_of(progress, 0, OPENING)))
                progress = part_of(progress, OPENING, 1)
            for done, talker in enumerate(talkers):
                paths = [path for path in self._paths if talker in labels[path].names]
                share = part_of(progress, done / len(talkers), (done + 1) / len(talkers))
                with closing(each(talker, paths)) as recordings:
                    yield train_recordings(recordings, len(paths), progress=share, **options)

    @contextmanager
    def _open(self, path: Path, progress: Progress = no_progress) -> Iterator[Recording]:
        with open_audio(path, stream=self._stream, progress=progress) as file:
            for note in file.notes:
                if note not in self._told:
                    self._told.add(note)
                    self._notify(note)
            yield file
