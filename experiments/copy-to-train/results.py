"""The experiment's scores, and paired comparisons of two methods with confidence intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from cmfsep.scoring.scoresheet import Row, group, read_rows


class Estimate(NamedTuple):
    value: float
    margin: float  # half the width of the 95% interval


def ratio(totals: Sequence[tuple[float, float]]) -> Estimate:
    """Σ numerators / Σ denominators over independent units, with Student's interval for a ratio.

    A percentile bootstrap would be too narrow on the few units that a pair of talkers gives.
    """
    numerators, denominators = np.reshape(totals, (-1, 2)).T
    count, total = len(totals), denominators.sum()
    if not total:
        return Estimate(np.nan, np.inf)
    value = numerators.sum() / total
    if count < 2:
        return Estimate(value, np.inf)
    error = np.sqrt(count / (count - 1) * np.sum((numerators - value * denominators) ** 2)) / total
    return Estimate(value, stats.t.ppf(0.975, count - 1) * error)


@dataclass(frozen=True)
class Results:
    """Scores by one measure: "words_correct" or "si_sdr"."""

    rows: list[Row]
    measure: str

    @classmethod
    def read(cls, paths: Iterable[str]) -> list[Self]:
        """By words if any were counted, and then by SI-SDR. Paths are <pair>/scores/<method>.jsonl."""
        rows = [
            row
            | {
                "pair": path.parents[1].name,
                "unit": (path.parents[1].name, row["mixture"].split("_")[-2]),
                "tmr": round(row["tmr"], 1) + 0.0 if "tmr" in row else None,
            }
            for path in map(Path, paths)
            for row in read_rows([path])
        ]
        having = {measure: [row for row in rows if measure in row] for measure in ("words_correct", "si_sdr")}
        return [cls(own, measure) for measure, own in having.items() if own]

    @property
    def in_words(self) -> bool:
        return self.measure == "words_correct"

    def ranks(self, model: str) -> list[int]:
        kinds = (method.removeprefix(f"{model}-") for method in self.values("method"))
        return sorted(int(kind) for kind in kinds if kind.isdigit())

    @property
    def tmrs(self) -> list[float]:
        return sorted({row["tmr"] for row in self.rows} - {None})

    def values(self, key: str) -> list[str]:
        return list(dict.fromkeys(row[key] for row in self.rows))

    def where(self, **wanted: object) -> Self:
        return type(self)([row for row in self.rows if wanted.items() <= row.items()], self.measure)

    def count(self, method: str) -> int:
        """How many words, or stems, a method's score rests on."""
        return round(sum(weight for _, weight in self._totals(method)))

    def level(self, method: str) -> Estimate:
        return ratio(self._totals(method))

    def difference(self, new: str, old: str) -> Estimate:
        pairs = zip(self._totals(new), self._totals(old), strict=True)
        return ratio([(a - b, weight) for (a, weight), (b, _) in pairs])

    def improvement(self, new: str, old: str) -> Estimate:
        """In words, the gain as a percentage of the old score; in dB, the difference."""
        if not self.in_words:
            return self.difference(new, old)
        pairs = zip(self._totals(new), self._totals(old), strict=True)
        return ratio([(100 * (a - b), b) for (a, _), (b, _) in pairs])

    def _totals(self, method: str) -> list[tuple[float, float]]:
        """The weighted score and the weight of each unit: two clips, at every TMR that they were mixed at.

        The two talkers are not independent, since what one stem wrongly gets, the other lacks.
        """
        totals: list[tuple[float, float]] = []
        for _, rows in sorted(group(self.where(method=method).rows, lambda row: row["unit"]).items()):
            if self.in_words:  # back to whole words, so that a tie is exactly one
                correct = sum(round(row["words"] * row["words_correct"] / 100) for row in rows)
                totals.append((100 * correct, sum(row["words"] for row in rows)))
            else:
                totals.append((sum(row[self.measure] for row in rows), len(rows)))
        return totals
