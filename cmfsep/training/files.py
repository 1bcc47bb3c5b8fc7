"""Training on audio files."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from cmfsep.audio import open_audio
from cmfsep.audio.recording import Recording
from cmfsep.bases.stored import Bases
from cmfsep.labels.files import Labels
from cmfsep.progress import Progress, no_progress, nth_part, part_of
from cmfsep.training.learning import TrainingOptions, train_recordings
from cmfsep.training.ranges import Range, Spliced, solo_ranges

OPENING_SHARE = 0.2  # Opening a file decodes it once, which takes about this share of the training's time.


class TrainingFiles:
    """Audio files, each open only while it is read. `notify` is told what a user should know of them."""

    def __init__(
        self, paths: Sequence[Path], notify: Callable[[str], None], stream: int | None = None
    ) -> None:
        self._paths, self._notify, self._stream = paths, notify, stream
        self._told: set[str] = set()

    def train(self, *, options: TrainingOptions, progress: Progress, ranges: Sequence[Range] = ()) -> Bases:
        """Learn one source from these ranges, or from all of the audio."""
        # Only the first file's opening is shown. The bar is moving anyway when the others open.
        opened = OPENING_SHARE / len(self._paths)

        def opened_in_turn() -> Generator[Recording, None, None]:
            opening = part_of(progress, 0, opened)
            for path in self._paths:
                with self._open(path, opening) as file:
                    yield Spliced(file, ranges) if ranges else file
                opening = no_progress

        with closing(opened_in_turn()) as recordings:
            return train_recordings(recordings, len(self._paths), options, part_of(progress, opened, 1))

    def train_talkers(
        self,
        labels: Mapping[Path, Labels],
        talkers: Sequence[str],
        options: TrainingOptions,
        progress: Progress,
    ) -> Iterator[Bases]:
        """Learn each talker in turn, from the stretches in which nobody else speaks."""

        def solos_of(talker: str, paths: list[Path]) -> Generator[Recording, None, None]:
            for path in paths:
                with nullcontext(only_file) if only_file else self._open(path) as file:
                    if ranges := solo_ranges(labels[path].turns(file.length / file.rate), talker):
                        yield Spliced(file, ranges)

        with ExitStack() as stack:
            only_file = None
            if len(self._paths) == 1:  # A single file stays open, because it may be standard input.
                only_file = stack.enter_context(
                    self._open(self._paths[0], part_of(progress, 0, OPENING_SHARE))
                )
                progress = part_of(progress, OPENING_SHARE, 1)
            for index, talker in enumerate(talkers):
                paths = [path for path in self._paths if talker in labels[path].names]
                with closing(solos_of(talker, paths)) as recordings:
                    yield train_recordings(
                        recordings, len(paths), options, nth_part(progress, index, len(talkers))
                    )

    @contextmanager
    def _open(self, path: Path, progress: Progress = no_progress) -> Iterator[Recording]:
        with open_audio(path, stream=self._stream, progress=progress) as file:
            for note in file.notes:
                if note not in self._told:
                    self._told.add(note)
                    self._notify(note)
            yield file
