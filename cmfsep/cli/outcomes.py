"""What `separate` prints of each mixture."""

import json

from cmfsep.batch.jobs import Job, Outcome
from cmfsep.cli.common import print_error, print_line, print_paths


class Printer:
    """Lists the jobs that fail as it goes. A note that several workers make is printed once."""

    def __init__(self, *, as_json: bool, quiet: bool, verbose: bool) -> None:
        self.failed: list[Job] = []
        self._as_json, self._quiet, self._verbose = as_json, quiet, verbose
        self._told: set[str] = set()

    def show(self, outcome: Outcome) -> None:
        for row in outcome.plan if self._verbose else ():
            weight = "" if row["weight"] == 1 else f", at a weight of {row['weight']:.0%}"
            bases = f" with {' and '.join(row['bases'])} bases" if row["bases"] else ""
            engine = row["engine"] + bases + (", corrected" if row["corrected"] else "") + weight
            print_error(f"{outcome.job.mixture}: {row['stem']}: {engine}: {row['why']}")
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
