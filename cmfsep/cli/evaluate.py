"""cmfsep evaluate"""

from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cmfsep import scoresheet
from cmfsep.cli.common import PATH, print_error, print_line, progress_bar, quiet_option
from cmfsep.errors import CmfsepError, import_extra
from cmfsep.scoresheet import Row
from cmfsep.words import read_transcript

if TYPE_CHECKING:
    from cmfsep.pairing import Case
    from cmfsep.recogniser import Recogniser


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
@click.argument("estimates", metavar="ESTIMATES_DIR", type=PATH)
@click.option("--references", metavar="DIR", type=PATH, required=True, help="The true sources.")
@click.option(
    "--mixture",
    type=PATH,
    help="The mixture, or a batch's folder of mixtures. Adds the improvement, SI-SDRi.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a source a line, for `report`.")
@click.option("--method", metavar="NAME", help="Label the JSON lines with the method that made the stems.")
@click.option(
    "--pair",
    "renames",
    metavar="STEM=REFERENCE",
    multiple=True,
    callback=_parse_pairs,
    help="Pair two files whose names differ; leave out their extensions. Repeatable.",
)
@click.option("--skip-unpaired", is_flag=True, help="Leave out what has no partner, instead of refusing it.")
@click.option("--bss/--no-bss", default=True, help="BSS Eval's SDR, SIR and SAR.")
@click.option("--stoi", is_flag=True, help="Add STOI, a measure of intelligibility. Needs the stoi extra.")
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
@quiet_option
def evaluate(
    estimates: Path,
    references: Path,
    mixture: Path | None,
    as_json: bool,
    method: str | None,
    renames: dict[str, str],
    skip_unpaired: bool,
    bss: bool,
    stoi: bool,
    model: str | None,
    transcripts: Path | None,
    language: str | None,
    quiet: bool,
) -> None:
    """Score stems against the true sources.

    Files are paired by name and never reordered; other.wav goes with the references that have no stem.
    For a batch, give both folders a subfolder for each mixture, as `separate` does.

    \b
      cmfsep evaluate stems/both --references truth --mixture both.wav
      cmfsep evaluate stems --references truths --mixture mixtures --json
    """
    from cmfsep.pairing import Layout
    from cmfsep.recogniser import Recogniser

    if not model and (transcripts or language):
        raise click.UsageError("--transcripts and --language need --recogniser")
    if stoi:
        import_extra("pystoi", "stoi")

    # Every fault in the names shows before the slow work starts.
    layout = Layout(estimates, references, mixture, transcripts, renames, skip_unpaired)
    folders = layout.folders()
    cases = []
    for stems, truths in folders:
        try:
            cases.append(layout.case(stems, truths))
        except (CmfsepError, OSError) as error:
            print_error(error)
    if model and cases:
        _check_transcripts(cases, transcripts or references, quiet)
    recogniser = Recogniser(model, language=language) if model and cases else None

    scored: list[list[Row]] = []
    with progress_bar("Scoring", quiet) as progress:
        for done, case in enumerate(cases, 1):
            try:
                scored.append(_score(case, bss, stoi, recogniser))
            except (CmfsepError, OSError) as error:
                print_error(error)
            else:
                for row in scored[-1] if as_json else []:
                    print_line(json.dumps(({"method": method} if method else {}) | row, allow_nan=False))
            progress(done / len(cases))
    if scored and not as_json:
        _print_table([row for rows in scored for row in rows], batch=len(folders) > 1)
    if len(scored) < len(folders):
        raise click.exceptions.Exit(1)


def _check_transcripts(cases: list[Case], folder: Path, quiet: bool) -> None:
    lacking = sorted({name for case in cases for name in case.pairs if name not in case.transcripts})
    if not any(case.transcripts for case in cases):
        raise CmfsepError(
            f"{folder}: holds no transcript such as {lacking[0]}.txt; name their folder with --transcripts"
        )
    if lacking and not quiet:
        print_error(f"no words are counted where there is no transcript: {', '.join(lacking)}")


def _score(case: Case, bss: bool, stoi: bool, recogniser: Recogniser | None) -> list[Row]:
    from cmfsep.audio import open_audio
    from cmfsep.scoring import score_recordings

    with ExitStack() as stack:
        scores = score_recordings(
            {name: stack.enter_context(open_audio(path)) for name, path in case.estimates.items()},
            {name: stack.enter_context(open_audio(path)) for name, path in case.references.items()},
            case.pairs,
            mixture=stack.enter_context(open_audio(case.mixture)) if case.mixture else None,
            bss=bss,
            stoi=stoi,
            recogniser=recogniser,
            transcripts={
                name: read_transcript(path) for name, path in case.transcripts.items() if recogniser
            },
        )
    rows = []
    for name, score in scores.items():
        row = {"mixture": case.name, "source": name}
        # Rounded, since the last digits depend on how many threads BLAS had.
        fields = {key: round(v, 4) + 0 if isinstance(v, float) else v for key, v in asdict(score).items()}
        fields |= {  # absolute, so that `report` finds the audio from any folder
            "estimate_file": str(case.estimates[name].absolute()),
            "reference_files": [str(case.references[truth].absolute()) for truth in case.pairs[name]],
            "mixture_file": str(case.mixture.absolute()) if case.mixture and case.mixture.is_file() else None,
        }
        rows.append(row | {key: value for key, value in fields.items() if value is not None})
    return rows


def _print_table(rows: list[Row], batch: bool) -> None:
    names = ["mixture", "source"] if batch else ["source"]
    total = [{names[0]: "mean"} | scoresheet.means(rows)] if len(rows) > 1 else []
    table = scoresheet.cells(rows + total, names)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        sized = enumerate(zip(line, widths, strict=True))
        print_line("  ".join(cell.ljust(n) if i < len(names) else cell.rjust(n) for i, (cell, n) in sized))
