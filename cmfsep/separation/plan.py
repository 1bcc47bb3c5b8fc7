"""The plan: which engine makes each stem, from which bases, and why. Nothing after it chooses a route."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cmfsep.separation.assessment import Assessment

Kind = Literal["factorisation", "denoiser", "diarization", "no-train", "even"]
# The user's sample; the recording's solos or labelled stretches; the universal speech dictionary; free bases
Origin = Literal["sample", "recording", "universal", "free"]


class Part(NamedTuple):
    """One source of a stage. stem: None for one that is modelled only to keep it out of the others.

    voice: how surely it is one.
    """

    stem: str | None
    bases: tuple[Origin, ...]
    voice: float = 1.0

    @property
    def speaks(self) -> bool:
        return self.voice > 0.5


@dataclass(frozen=True)
class Stage:
    """weight: of this stage's stems in their sum with the other stage's.

    background: a stage whose stems are taken off this one's. pauses: the stem of what is nobody's speech.
    corrected: whether the corrector has the last word on its voices where they overlap.
    """

    engine: Kind
    parts: tuple[Part, ...]
    reason: str
    weight: float = 1.0
    background: "Stage | None" = None
    pauses: str | None = None
    corrected: bool = False


@dataclass(frozen=True)
class Plan:
    """window: of the STFT, in seconds. talkers: how many were found, if they were to be counted.

    echo: the stem that takes the room's late echo off the voices, if that was asked for.
    """

    stems: tuple[str, ...]
    stages: tuple[Stage, ...]
    window: float
    echo: str | None = None
    talkers: int | None = None
    notes: tuple[str, ...] = ()
    assessment: Assessment = field(default_factory=Assessment)

    @property
    def voices(self) -> list[str]:
        """The stems that are meant to hold speech."""
        speaking = {part.stem for stage in self.stages for part in stage.parts if part.speaks}
        return [name for name in self.stems if name in speaking]

    def report(self) -> list[dict[str, Any]]:
        """A row for each stem of each stage, as --json prints them."""
        rows = []
        for stage in self.stages:
            for each in filter(None, (stage.background, stage)):
                for part in each.parts:
                    corrected = each.corrected and part.speaks
                    rows.append(
                        _row(part.stem, each.engine, part.bases, stage.weight, each.reason, corrected)
                    )
            why = "it takes the stretches that are nobody's speech"
            rows.append(_row(stage.pauses, stage.engine, (), stage.weight, why))
        rows.append(_row(self.echo, "dereverberation", (), 1, "it takes the room's late echo off the voices"))
        return [row for row in rows if row["stem"] is not None]


def _row(
    stem: str | None, engine: str, bases: tuple[Origin, ...], weight: float, why: str, corrected: bool = False
) -> dict[str, Any]:
    return {
        "stem": stem,
        "engine": engine,
        "bases": list(bases),
        "corrected": corrected,
        "weight": round(weight, 3),
        "why": why,
    }
