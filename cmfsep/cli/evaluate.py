"""cmfsep evaluate"""

from pathlib import Path
from typing import Any, get_args

import click

from cmfsep.cli.common import PATH, TIME, quiet_option, refuse_given, require
from cmfsep.cli.evaluate_run import Run, score_stems, score_turns
from cmfsep.scoring.options import Layout, Mask
from cmfsep.scoring.scoresheet import IDEAL
from cmfsep.stems import OTHER


def _parse_pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        stem, _, reference = text.partition("=")
        if not stem or not reference:
            raise click.BadParameter(f"{text!r} is not STEM=REFERENCE")
        if stem in pairs or reference in pairs.values():
            raise click.BadParameter(f"{text!r} pairs a name a second time")
        pairs[stem] = reference
    return pairs


@click.command()
@click.argument("estimates", metavar="ESTIMATES", type=PATH)
@click.option("--references", metavar="DIR", type=PATH, help="The true sources.")
@click.option(
    "--mixture", type=PATH, help="The mixture, or a batch's folder of mixtures. Adds SI-SDRi and SDRi."
)
@click.option("--manifest", metavar="SET.csv", type=PATH, help="A table of mixtures and their true sources.")
@click.option(
    "--layout",
    type=click.Choice(get_args(Layout)),
    help="Whether the stems lie as MIXTURE/SOURCE.wav or as SOURCE/MIXTURE.wav, where that is not plain.",
)
@click.option("--permute", is_flag=True, help="Pair stems and sources in the order that scores best.")
@click.option(
    "--pair",
    "renames",
    metavar="STEM=REFERENCE",
    multiple=True,
    callback=_parse_pairs,
    help="Pair two files whose names differ; leave out their extensions. Repeatable.",
)
@click.option("--other-name", metavar="NAME", default=OTHER, help="What the catch-all's stem is called.")
@click.option("--skip-unpaired", is_flag=True, help="Leave out what has no partner, instead of refusing it.")
@click.option("--bss/--no-bss", default=True, help="BSS Eval's SDR, SIR and SAR.")
@click.option("--stoi", is_flag=True, help="Add STOI, a measure of intelligibility. Needs the stoi extra.")
@click.option("--pesq", is_flag=True, help="Add PESQ, a measure of quality. Needs the pesq extra.")
@click.option(
    "--ideal",
    "masks",
    type=click.Choice(get_args(Mask)),
    multiple=True,
    help="Also score this ideal mask, as a method of its own. Repeatable.",
)
@click.option(
    "--recogniser",
    "--recognizer",
    "model",
    metavar="MODEL",
    help="Add words correct and WER from this CTC or Whisper model: a Hugging Face name, such as "
    "facebook/wav2vec2-base-960h, or a folder. Needs the asr extra.",
)
@click.option(
    "--transcripts", metavar="DIR", type=PATH, help="Where each SOURCE.txt is, if not beside its reference."
)
@click.option("--language", metavar="CODE", help="The language spoken, such as en or it.")
@click.option(
    "--turns", metavar="RTTM", type=PATH, help="Score turns, not stems, against these: a file or a folder."
)
@click.option(
    "--collar", type=TIME, default=0, help="Seconds on each side of a true start or end to leave unscored."
)
@click.option(
    "--uem", metavar="FILE", type=PATH, help="Score turns only within these regions: a file or a folder."
)
@click.option("--skip-overlap", is_flag=True, help="Score no turns where several truly speak at once.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a source a line, for `report`.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@click.option("--summary", is_flag=True, help="Print only the means, with their 95% confidence intervals.")
@click.option("--method", metavar="NAME", help="Label the scores with the method that made the stems.")
@quiet_option
def evaluate(
    estimates: Path,
    skip_unpaired: bool,
    turns: Path | None,
    collar: float,
    uem: Path | None,
    skip_overlap: bool,
    as_json: bool,
    as_csv: bool,
    summary: bool,
    method: str | None,
    quiet: bool,
    **for_stems: Any,
) -> None:
    """Score stems against the true sources, or turns against the true ones.

    Files are paired by name, unless you --permute; other.wav goes with the references that have no stem.
    A batch has a subfolder for each mixture, as `separate` writes it, or one for each source.

    \b
      cmfsep evaluate stems/both --references truth --mixture both.wav
      cmfsep evaluate stems --references truths --mixture mixtures --json
      cmfsep evaluate stems --manifest set.csv --permute --csv
      cmfsep evaluate stems/talk --turns talk.rttm --collar 0.25
    """
    require(not (as_json and as_csv), "Give --json or --csv, not both.")
    if method is not None:
        require(method, "--method is empty.")
        require(not method.startswith(IDEAL), f"--method cannot start with {IDEAL}, as those of --ideal do.")
    run = Run(method, quiet=quiet, as_json=as_json, as_csv=as_csv, summary=summary)
    if turns:
        refuse_given(for_stems, "is for stems, and --turns scores turns; run evaluate once for each.")
        score_turns(run, estimates, turns, uem, skip_unpaired, collar, skip_overlap)
    else:
        refuse_given(["collar", "uem", "skip_overlap"], "needs --turns.")
        score_stems(run, estimates, skip_unpaired, **for_stems)
    run.finish()
