"""What a batch will do and what came of it. Small values, free of NumPy, that travel to workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cmfsep.errors import CmfsepError
from cmfsep.files import check_outputs, short_name
from cmfsep.formats import AudioFormat, suffix
from cmfsep.settings import Settings, stem_names

REMIX = "remix"
PLOT = "spectrograms.png"


@dataclass(frozen=True)
class Job:
    mixture: Path
    folder: Path  # of its outputs


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: Literal["done", "skipped", "failed"]
    seconds: float = 0.0
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What is done to every mixture."""

    bases: Mapping[str, Path]
    settings: Settings = field(default_factory=Settings)
    format: AudioFormat = "float"
    turn_down: Mapping[str, float] = field(default_factory=dict)  # stem -> dB, for the remix
    plot: bool = False

    @property
    def stems(self) -> list[str]:
        return stem_names(list(self.bases), self.settings)

    def outputs(self, job: Job) -> list[Path]:
        """The stems in order, then the remix and the plot if they were asked for."""
        audio = [*self.stems, REMIX] if self.turn_down else self.stems
        names = [name + suffix(self.format) for name in audio]
        return [job.folder / name for name in ([*names, PLOT] if self.plot else names)]


def name_bases(paths: Sequence[Path]) -> dict[str, Path]:
    """Each source is named after its bases file."""
    taken: dict[str, Path] = {}
    for path in paths:
        key = short_name(path).casefold()
        if key in taken:
            raise CmfsepError(
                f"{taken[key]} and {path}: both stems would be named {short_name(path)}; rename one"
            )
        taken[key] = path
    return {short_name(path): path for path in paths}


def check_jobs(recipe: Recipe, jobs: Sequence[Job]) -> None:
    """Refuse, before any work, outputs that would replace each other or any input of the batch."""
    taken: dict[str, Job] = {}
    for job in jobs:
        # On macOS and Windows, names that differ only in case are one folder.
        first = taken.setdefault(str(job.folder).casefold(), job)
        if first is not job:
            raise CmfsepError(
                f"{first.mixture} and {job.mixture}: the stems of both would go to {job.folder}; "
                "rename one, or separate them into different folders"
            )
    inputs = [*recipe.bases.values(), *(job.mixture for job in jobs)]
    check_outputs((path for job in jobs for path in recipe.outputs(job)), inputs)
