"""What every fitting script is given."""

from dataclasses import dataclass, replace
from pathlib import Path

from fitting.corpus import Corpus
from fitting.descent import Schedule


@dataclass(frozen=True)
class Job:
    """corpora: by role. work: the folder of checkpoints. weights: the folder that the model is written to.

    fraction: of the schedule's steps and examples, for a trial. It is one for the weights that ship.
    """

    corpora: dict[str, Corpus]
    work: Path
    weights: Path
    fraction: float = 1.0

    def scaled(self, count: int, least: int = 3) -> int:
        return max(round(count * self.fraction), least)

    def shortened(self, schedule: Schedule) -> Schedule:
        return schedule._replace(steps=self.scaled(schedule.steps))

    def smaller(self, fraction: float) -> "Job":
        return replace(self, fraction=self.fraction * fraction)
