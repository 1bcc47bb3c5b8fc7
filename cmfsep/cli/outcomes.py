"""What `separate` prints of each mixture."""

import json
from collections.abc import Mapping
from typing import Any

from cmfsep.batch.jobs import Job, Outcome
from cmfsep.cli.common import print_error, print_line, print_paths


class Printer:
    """Prints each outcome, and keeps the jobs that failed. A note that several jobs share is printed once."""

    def __init__(self, *, as_json: bool, quiet: bool, verbose: bool) -> None:
        self.failed: list[Job] = []
        self._as_json, self._quiet, self._verbose = as_json, quiet, verbose
        self._told: set[str] = set()

    def show(self, outcome: Outcome) -> None:
        if self._verbose:
            for row in outcome.plan:
                print_error(f"{outcome.job.mixture}: {row['stem']}: {_describe_engine(row)}: {row['why']}")
        for note in outcome.notes:
            if note not in self._told:
                self._told.add(note)
                print_error(note)
        if outcome.talkers is not None and not (self._quiet or self._as_json):
            noun = "talker" if outcome.talkers == 1 else "talkers"
            print_error(f"{outcome.job.mixture}: found {outcome.talkers} {noun}")
        if outcome.error:
            self.failed.append(outcome.job)
            print_error(outcome.error)
        if self._as_json:
            print_line(json.dumps(_record(outcome)))
        elif outcome.status == "done":
            print_paths(outcome.outputs.paths, self._quiet)


def _describe_engine(row: Mapping[str, Any]) -> str:
    text: str = row["engine"]
    if row["bases"]:
        text += f" with {' and '.join(row['bases'])} bases"
    if row["corrected"]:
        text += ", corrected"
    if row["weight"] != 1:
        text += f", at a weight of {row['weight']:.0%}"
    return text


def _record(outcome: Outcome) -> dict[str, object]:
    job, failed = outcome.job, outcome.status == "failed"
    return {
        "mixture": str(job.mixture),
        "name": job.name,
        "status": outcome.status,
        "stems": {name: str(path) for name, path in outcome.outputs.stems.items()},
        "extras": [] if failed else list(map(str, job.outputs.extras)),
        "talkers": outcome.talkers,
        "confidence": outcome.confidence,
        "matches": outcome.matches,
        "turns": outcome.turns,
        "plan": outcome.plan,
        "notes": outcome.notes,
        "seconds": round(outcome.seconds, 3),
        "error": outcome.error,
    }
