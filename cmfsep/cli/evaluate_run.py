"""What `evaluate` does with its options: find, score one mixture after another, and print."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from cmfsep.cli.common import print_error, print_line, progress_bar, refuse_given, require
from cmfsep.errors import CmfsepError
from cmfsep.scoring import tables
from cmfsep.scoring.options import Layout, Mask, Matching, Measures
from cmfsep.scoring.scoresheet import Row

if TYPE_CHECKING:
    from cmfsep.scoring.files.cases import Case

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Run:
    """Collects and prints the rows of scores. It reports a bad mixture, and goes on to the next."""

    method: str | None
    quiet: bool
    as_json: bool
    as_csv: bool
    summary: bool
    rows: list[Row] = field(default_factory=list)
    count: int = 0
    failed: int = 0

    def choose(self, names: list[str], paired: list[str], skip_unpaired: bool) -> list[str]:
        """The mixtures to score. If none has a partner, none is skipped, so that each gets its error."""
        chosen = paired if skip_unpaired and paired else names
        self.count = len(chosen)
        self.note("left out, with no partner", sorted(set(names) - set(chosen)))
        return chosen

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        for item in items:
            try:
                yield function(item)
            except (CmfsepError, OSError) as error:
                self.failed += 1
                print_error(error)

    def score(self, function: Callable[[Item], list[Row]], items: Sequence[Item]) -> None:
        with progress_bar("Scoring", self.quiet) as progress:
            for done, rows in enumerate(self.each(function, items), 1):
                if self.method:
                    rows = [{"method": self.method} | row for row in rows]
                self.rows += rows
                if self.as_json and not self.summary:  # A long batch's rows are printed as they come.
                    _print_json(rows)
                progress(done / len(items))

    def finish(self) -> None:
        rows = list(tables.summary_rows(self.rows)) if self.summary else self.rows
        if rows:
            self._print(rows)
        if self.failed:
            if rows:
                print_error(f"{self.failed} of {self.count} mixtures could not be scored, and are in no mean")
            raise click.exceptions.Exit(1)

    def _print(self, rows: Sequence[Row]) -> None:
        if self.as_csv:
            print_line(tables.as_csv(rows).removesuffix("\n"))
        elif not self.as_json:
            lines = tables.summary_table(rows) if self.summary else tables.score_table(rows, self.count > 1)
            print_line("\n".join(lines))
        elif self.summary:  # Other JSON rows were printed as they came.
            _print_json(rows)

    def note(self, text: str, names: Sequence[object]) -> None:
        if names and not self.quiet:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            print_error(f"{text}: {', '.join(map(str, names[:5]))}{more}")


def _print_json(rows: Iterable[Row]) -> None:
    for row in rows:
        print_line(json.dumps(row, allow_nan=False))


def score_turns(
    run: Run,
    found: Path,
    true: Path,
    uem: Path | None,
    skip_unpaired: bool,
    collar: float,
    skip_overlap: bool,
) -> None:
    from cmfsep.scoring.files.turns import Talks

    talks = Talks(found, true, uem)
    names = sorted(talks.found | talks.true)
    chosen = run.choose(names, sorted(talks.found.keys() & talks.true.keys()), skip_unpaired)
    run.score(lambda name: [talks.score(name, collar, skip_overlap)], chosen)


def score_stems(
    run: Run,
    estimates: Path,
    skip_unpaired: bool,
    *,
    references: Path | None,
    mixture: Path | None,
    manifest: Path | None,
    layout: Layout | None,
    permute: bool,
    renames: dict[str, str],
    other_name: str,
    bss: bool,
    stoi: bool,
    pesq: bool,
    masks: tuple[Mask, ...],
    model: str | None,
    transcripts: Path | None,
    language: str | None,
) -> None:
    from cmfsep.recogniser import Recogniser
    from cmfsep.scoring.files import finding
    from cmfsep.scoring.files.cases import score_case

    if manifest:
        refuse_given(
            ["references", "mixture", "layout"], "has no effect with --manifest, which names the files."
        )
    if permute:
        refuse_given(["renames"], "has no effect with --permute, which finds the pairs.")
    if model is None:
        refuse_given(["transcripts", "language"], "needs --recogniser.")
    require(model != "", "--recogniser is empty.")
    rule = Matching(permute=permute, renames=renames, skip_unpaired=skip_unpaired, other_name=other_name)
    measures = Measures(bss=bss, stoi=stoi, pesq=pesq)
    if manifest:
        found = finding.in_manifest(estimates, manifest)
    elif references:
        found = finding.in_folders(estimates, references, mixture, layout)
    else:
        raise click.UsageError("Give the truth: --references DIR, --manifest SET.csv or --turns RTTM.")

    # Every fault in the names shows before the slow work starts.
    found.check_names(rule)
    paired = [name for name, files in found.truths.items() if files and name in found.stems]
    chosen = run.choose(list(found.truths), paired, skip_unpaired)
    cases = list(run.each(lambda name: found.case(name, rule), chosen))
    run.note("left out, as an earlier run wrote them", found.left_over)
    if model and cases:
        cases = _with_transcripts(run, cases, transcripts, renames)
        measures = replace(measures, recogniser=Recogniser(model, language=language))

    misordered = []

    def score(case: Case) -> list[Row]:
        rows, is_misordered = score_case(case, rule, measures, list(dict.fromkeys(masks)))
        if is_misordered:
            misordered.append(case.name)
        return rows

    run.score(score, cases)
    silent = dict.fromkeys(row["reference_files"][0] for row in run.rows if "si_sdr" not in row)
    run.note("no score is defined against a silent reference", list(silent))
    run.note("the stems would score better in another order (--permute)", misordered)


def _with_transcripts(
    run: Run, cases: list[Case], folder: Path | None, renames: Mapping[str, str]
) -> list[Case]:
    from cmfsep.scoring.files.cases import find_transcripts

    cases = [replace(case, transcripts=find_transcripts(case, folder, renames)) for case in cases]
    if not any(case.transcripts for case in cases):
        name, path = next(iter(cases[0].references.items()))
        example = f"{cases[0].name}/{name}" if folder else path.stem
        raise CmfsepError(
            f"{folder or path.parent}: holds no transcript such as {example}.txt; name their folder with "
            "--transcripts"
        )
    lacking = {name for case in cases for name in case.references if name not in case.transcripts}
    run.note("no words are counted where there is no transcript", sorted(lacking))
    return cases
