"""cmfsep report"""

from pathlib import Path

import click

from cmfsep.cli.common import PATH, print_paths, progress_bar, quiet_option, refuse_given, require
from cmfsep.scoring.scoresheet import read_rows
from cmfsep.system.outputs import atomic_outputs


@click.command()
@click.argument("scores", metavar="SCORES.jsonl...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", metavar="REPORT.html", type=PATH, required=True, help="The page to write.")
@click.option(
    "--examples",
    type=click.IntRange(0, 100),
    default=3,
    help="How many mixtures to see and hear, spread from the best to the worst.",
)
@click.option(
    "--baseline", metavar="METHOD", help="The method to compare the others with; the first by default."
)
@click.option("--title", default="Separation scores", help="The page's heading.")
@quiet_option
def report(
    scores: tuple[Path, ...], output: Path, examples: int, baseline: str | None, title: str, quiet: bool
) -> None:
    """Turn scores into one self-contained web page.

    It reads what `evaluate --json` prints, and shows each method's means, spread and paired differences,
    and spectrograms and players for a few mixtures, which need the plot extra. Scores with no --method take
    their file's name as one.

    \b
      cmfsep evaluate stems --references truths --mixture mixtures --json > cmf.jsonl
      cmfsep report cmf.jsonl nmf.jsonl -o report.html
    """
    from cmfsep.scoring.report.examples import choose, named_files
    from cmfsep.scoring.report.page import render

    rows = read_rows(scores)
    methods = list(dict.fromkeys(row["method"] for row in rows))
    if baseline is not None:
        require(baseline in methods, f"--baseline is {baseline!r}; the methods are {', '.join(methods)}.")
        require(len(methods) > 1, "--baseline needs the scores of a second method.")
    if examples and not choose(rows, examples):
        refuse_given(["examples"], "has no effect, as these scores name no audio.")
    inputs = [*scores, *map(Path, named_files(rows))]
    with atomic_outputs([output], inputs) as (page,), progress_bar("Drawing", quiet) as progress:
        page.write_text(render(rows, title, examples, baseline, progress), encoding="utf-8", errors="replace")
    print_paths([output], quiet)
