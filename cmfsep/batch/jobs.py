"""What a batch will do and what came of it. Small values, free of NumPy, that travel to workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from cmfsep.audio.formats import AudioFormat
from cmfsep.batch.naming import Outputs
from cmfsep.labels.files import Labels
from cmfsep.roster import Roster
from cmfsep.settings import Settings


@dataclass(frozen=True)
class Source:
    """A bases file, or audio to train on."""

    path: Path
    store: Path | None = None  # a folder in which to keep the training, if other jobs need it too

    def absolute(self) -> "Source":
        return replace(self, path=self.path.absolute())


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What is done to every mixture."""

    sources: Mapping[str, Source] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    format: AudioFormat = "float"
    turn_down: Mapping[str, float] = field(default_factory=dict)  # stem -> dB, for the remix
    level: float | None = None  # in LUFS, if the remix is to be levelled
    stream: int | None = None  # of a file's audio streams
    start: float | None = None
    end: float | None = None
    recogniser: str | None = None  # for a transcript
    language: str | None = None

    def absolute(self) -> "Recipe":
        folder = self.recogniser and Path(self.recogniser).is_dir() and str(Path(self.recogniser).absolute())
        sources = {name: source.absolute() for name, source in self.sources.items()}
        return replace(self, sources=sources, recogniser=folder or self.recogniser)


@dataclass(frozen=True)
class Job:
    """One mixture, with what is known of it alone. outputs: with as many talkers as there may be."""

    mixture: Path
    name: str
    outputs: Outputs
    sources: Mapping[str, Source] = field(default_factory=dict)  # after the recipe's
    labels: Labels | None = None
    notes: tuple[str, ...] = ()  # from planning it
    roster: Roster = field(default_factory=Roster)
    subfolders: Sequence[str] = ()  # These tell it from a batch's other mixtures of its name.

    def absolute(self) -> "Job":
        """For a worker that has another current folder."""
        return replace(
            self,
            mixture=self.mixture.absolute(),
            outputs=self.outputs.moved(Path.absolute),
            sources={name: source.absolute() for name, source in self.sources.items()},
            labels=self.labels and replace(self.labels, file=str(Path(self.labels.file).absolute())),
        )


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: Literal["done", "skipped", "failed"]
    seconds: float = 0.0
    error: str | None = None
    notes: tuple[str, ...] = ()  # what the user should be told, each starting with a file's name
    plan: Sequence[Mapping[str, Any]] = ()  # `Plan.report`
    stems: Sequence[str] = ()  # that were written
    talkers: int | None = None  # that were found, if they were to be counted
    confidence: float | None = None  # `Survey.confidence`
    turns: Sequence[Mapping[str, Any]] = ()  # each with its confidence
    matches: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # `Survey.matches`

    @property
    def outputs(self) -> Outputs:
        return self.job.outputs.only(self.stems)
