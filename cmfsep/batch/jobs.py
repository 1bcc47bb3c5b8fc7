"""What a batch will do and what came of it. Small values, free of NumPy, that travel to workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from cmfsep.audio.formats import AudioFormat
from cmfsep.batch.naming import Outputs
from cmfsep.labels.files import Labels
from cmfsep.roster import Roster
from cmfsep.settings import RECOGNISER, Settings


@dataclass(frozen=True)
class SourcePath:
    """Where a source's bases come from: a bases file, or audio to train on."""

    path: Path
    store: Path | None = None  # The trained bases are kept in this folder, if other jobs need them too.

    def absolute(self) -> "SourcePath":
        return replace(self, path=self.path.absolute())


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What is done to every mixture.

    turn_down: by how many decibels each of these stems is quieter in the remix.
    level: the remix's loudness in LUFS, if its talkers are to be levelled.
    """

    sources: Mapping[str, SourcePath] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    format: AudioFormat = "float"
    turn_down: Mapping[str, float] = field(default_factory=dict)
    level: float | None = None
    stream: int | None = None
    start: float | None = None
    end: float | None = None
    recogniser: str = RECOGNISER
    language: str | None = None

    def absolute(self) -> "Recipe":
        """The same for a worker that has another current folder."""
        sources = {name: source.absolute() for name, source in self.sources.items()}
        model = Path(self.recogniser)
        recogniser = str(model.absolute()) if model.is_dir() else self.recogniser
        return replace(self, sources=sources, recogniser=recogniser)


@dataclass(frozen=True)
class Job:
    """One mixture, and what only it has.

    outputs: every file that it may write, with as many talkers as the hints allow.
    sources: its own, whose stems follow those of the recipe's sources.
    subfolders: where a search found it, which tells it from other mixtures of the same name.
    """

    mixture: Path
    name: str
    outputs: Outputs
    sources: Mapping[str, SourcePath] = field(default_factory=dict)
    labels: Labels | None = None
    notes: tuple[str, ...] = ()
    roster: Roster = field(default_factory=Roster)
    subfolders: Sequence[str] = ()

    def absolute(self) -> "Job":
        """The same for a worker that has another current folder."""
        return replace(
            self,
            mixture=self.mixture.absolute(),
            outputs=self.outputs.absolute(),
            sources={name: source.absolute() for name, source in self.sources.items()},
            labels=self.labels and replace(self.labels, file=str(Path(self.labels.file).absolute())),
        )


@dataclass(frozen=True)
class Outcome:
    """What came of a job, as `--json` prints it (see docs/batches.md). `stems` names those that exist."""

    job: Job
    status: Literal["done", "skipped", "failed"]
    seconds: float = 0.0
    error: str | None = None
    notes: tuple[str, ...] = ()
    plan: Sequence[Mapping[str, Any]] = ()
    stems: Sequence[str] = ()
    talkers: int | None = None
    confidence: float | None = None
    turns: Sequence[Mapping[str, Any]] = ()
    matches: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def outputs(self) -> Outputs:
        return self.job.outputs.only(self.stems)
