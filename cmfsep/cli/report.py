"""cmfsep report"""

from pathlib import Path

import click

from cmfsep.cli.common import PATH, print_paths, progress_bar, quiet_option
from cmfsep.files import atomic_outputs
from cmfsep.scoresheet import read_rows


@click.command()
@click.argument("scores", metavar="SCORES.jsonl...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", metavar="REPORT.html", type=PATH, required=True, help="The page to write.")
@click.option(
    "--examples",
    type=click.IntRange(0, 100),
    default=3,
    help="How many mixtures to see and hear, spread from the best to the worst.",
)
@click.option("--title", default="Separation scores", help="The page's heading.")
@quiet_option
def report(scores: tuple[Path, ...], output: Path, examples: int, title: str, quiet: bool) -> None:
    """Turn scores into one self-contained web page.

    It reads what `evaluate --json` prints, and shows the table, score against TMR for each method, and
    spectrograms and players for a few mixtures. Scores with no --method take their file's name as one.
    Needs the plot extra.

    \b
      cmfsep evaluate stems --references truths --mixture mixtures --json > cmf.jsonl
      cmfsep report cmf.jsonl nmf.jsonl -o report.html
    """
    from cmfsep.report import audio_files, render

    rows = read_rows(scores)
    inputs = [*scores, *map(Path, audio_files(rows))]
    with atomic_outputs([output], inputs) as (page,), progress_bar("Drawing", quiet) as progress:
        page.write_text(render(rows, title, examples, progress), encoding="utf-8", errors="replace")
    print_paths([output], quiet)
