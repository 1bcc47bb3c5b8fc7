"""Print, as Markdown, whether each of the paper's three claims held. Usage: verdicts.py SCORES.jsonl..."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from results import Estimate, Results

CMF = "kameoka-copy"


class Comparison(NamedTuple):
    label: str
    results: Results
    new: str
    old: str


def verdict(differences: Sequence[Estimate]) -> str:
    """For a claim that every one of these differences is positive."""
    above = sum(value - margin > 0 for value, margin in differences)
    below = sum(value + margin < 0 for value, margin in differences)
    positive = sum(value > 0 for value, _ in differences)
    word = "Failed" if below else "Held" if above == len(differences) else "Undecided"
    return (
        f"**{word}.** The difference is positive in {positive} of {len(differences)} comparisons; "
        f"its interval lies above zero in {above} and below zero in {below}."
    )


def section(results: Results) -> Iterator[str]:
    units = f"Pairs of clips: {len(results.values('unit'))}."
    if results.in_words:
        yield "## Words correct (%)"
        yield f"{units} Words in them: {results.count('clean')}."
    else:
        yield "## SI-SDR (dB)"
        yield f"{units} The paper's claims are about words, for which this only stands in."
    yield levels(results)

    def by_rank(model: str) -> list[Comparison]:
        return [
            Comparison(f"{n} bases", results, f"{model}-copy", f"{model}-{n}") for n in results.ranks(model)
        ]

    def by_tmr(new: str, old: str) -> list[Comparison]:
        return [Comparison(f"{tmr:g} dB", results.where(tmr=tmr), new, old) for tmr in results.tmrs]

    def claim(title: str, new: str, old: str, claimed: list[Comparison], *more: Comparison) -> Iterator[str]:
        yield f"### {title}"
        yield verdict([c.results.difference(c.new, c.old) for c in claimed])
        yield differences(new, old, [*claimed, *more])

    if by_rank("kameoka"):
        yield from claim("1. With CMF, copying beats factorising", "Copy", "Factorise", by_rank("kameoka"))
    if by_rank("nmf"):
        yield "With NMF, the paper found copying better than 50 bases but worse than 100 and 200. Here:"
        yield differences("Copy", "Factorise", by_rank("nmf"))
    for title, name, old in (
        ("2. CMF beats the unprocessed mixture at every TMR", "Mixture", "mixture"),
        ("3. With copied bases, CMF beats NMF at every TMR", "NMF", "nmf-copy"),
    ):
        yield from claim(title, "CMF", name, by_tmr(CMF, old), Comparison("All TMRs", results, CMF, old))
    yield "### cmfsep's default"
    yield "`uncorrected` is the default without its correcting network, which is in neither paper."
    others = [Comparison(old, results, "default", old) for old in ("mixture", "nmf-copy", CMF, "uncorrected")]
    yield differences("Default", "Other", others)


def levels(results: Results) -> str:
    lines = []
    for method in (method for method in results.values("method") if not method.startswith("clean")):
        scores = [f"{results.where(tmr=tmr).level(method).value:z.1f}" for tmr in results.tmrs]
        clean = "clean" if method == "mixture" else f"clean-{method}"
        shown = results.count(clean) and (results.in_words or clean != "clean")  # else infinite
        alone = f"{results.level(clean).value:z.1f}" if shown else ""
        lines.append([method, *scores, f"{results.level(method).value:z.1f}", alone])
    return table(["Method", *(f"{tmr:g} dB" for tmr in results.tmrs), "All", "Clean speech"], lines)


def differences(new: str, old: str, comparisons: Sequence[Comparison]) -> str:
    first = comparisons[0].results
    pairs = first.values("pair") if len(first.values("pair")) > 1 else []
    lines = [
        [
            label,
            *(f"{results.level(method).value:z.1f}" for method in (a, b)),
            str(results.count(a)),
            interval(results.difference(a, b)),
            *(
                interval(results.where(pair=pair).difference(a, b)) if results.where(pair=pair).rows else ""
                for pair in pairs
            ),
        ]
        for label, results, a, b in comparisons
    ]
    return table(["", new, old, "Words" if first.in_words else "Stems", "Difference", *pairs], lines)


def interval(estimate: Estimate) -> str:
    value, margin = estimate
    return f"{value:+z.1f} ± {margin:.1f}" if math.isfinite(margin) else f"{value:+z.1f} ± ?"


def table(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [heading, rule, *lines])


if __name__ == "__main__":
    measures = Results.read(sys.argv[1:])
    print(f"# Copy-to-train on {', '.join(measures[-1].values('pair'))}\n")
    print("CMF is Kameoka's. ± gives a 95% confidence interval over pairs of clips.")
    for results in measures:
        print("\n" + "\n\n".join(section(results)))
