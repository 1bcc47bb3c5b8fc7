"""The options of `cmfsep separate`, under the headings that its help gives them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import click

from cmfsep.audio.folders import is_folder
from cmfsep.batch.naming import TEMPLATE
from cmfsep.cli.common import FORMAT_HELP, FORMATS, LEVEL, PATH, STREAM_HELP, TIME, listed, require
from cmfsep.settings import (
    MAX_HOP_SECONDS,
    MAX_SPARSITY,
    MAX_STEPS,
    MAX_TALKERS,
    RECOGNISER,
    Cost,
    Effort,
    Model,
    Resynthesis,
    Settings,
    Talkers,
)
from cmfsep.stems import MAX_SOURCES, OTHER
from cmfsep.system.paths import STDIN, identity, name_fault, short_name

COMPONENTS = 8  # --no-train writes this many, unless --rank says otherwise.
BASES_HELP = "One source: clean audio of it, or bases from `cmfsep train`. Repeat -b for each source."


def parse_source(text: str) -> tuple[str, Path]:
    """FILE or NAME=FILE, as a stem's name and a path."""
    name, equals, file = text.partition("=")
    if not equals or identity(text):  # A file's own name may hold "=".
        path: Path = PATH.convert(text, None, None)
        name = path.resolve().name if is_folder(path) else short_name(path)
    elif fault := name_fault(name):
        raise click.BadParameter(f"there is no file {text}, and the name {name!r} {fault}.")
    else:
        path = PATH.convert(os.path.expanduser(file), None, None)  # noqa: PTH111 (The shell expands no "~" after "=".)
    if str(path) == STDIN:
        raise click.BadParameter("Standard input is for the mixture; name a file.")
    return name, path


def parse_turn_down(words: Sequence[str], stems: Sequence[str]) -> dict[str, float]:
    """Words of the form NAME=DB, as the decibels by which each of those stems is turned down."""
    decibels: dict[str, float] = {}
    for word in words:
        name, _, number = word.rpartition("=")
        require(name in stems, f"--turn-down {word}: expected NAME=DB, with NAME one of {listed(stems)}.")
        require(name not in decibels, f"--turn-down names {name} twice.")
        fault = f"--turn-down {word}: expected decibels of 0 or more, as in {name}=12."
        try:
            decibels[name] = float(number.lower().removesuffix("db"))
        except ValueError:
            raise click.UsageError(fault) from None
        require(decibels[name] >= 0, fault)
    return decibels


def _parse_talkers(text: str) -> Talkers:
    if text.strip().lower() == "auto":
        return "auto"
    if found := re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–]\s*(\d{1,9})\s*)?", text):
        least, most = int(found[1]), int(found[2] or found[1])
        if 1 <= least <= most <= MAX_TALKERS:
            return (least, most) if found[2] else least
    raise click.BadParameter(
        f"{text!r} is not auto, a number from 1 to {MAX_TALKERS}, or a range such as 2-4."
    )


def _flag(names: str, help: str) -> click.Option:
    return click.Option(names.split(), help=help, is_flag=True)


def _option(names: str, metavar: str | None, help: str, **details: Any) -> click.Option:
    return click.Option(names.split(), help=help, metavar=metavar, **details)


def _setting(name: str, choices: object, help: str) -> click.Option:
    """An option that chooses one value of a Literal type, with the default of `Settings`."""
    return _option(
        f"--{name}", None, help, type=click.Choice(get_args(choices)), default=getattr(Settings, name)
    )


SECTIONS = {
    "What you know of the sources (hints combine)": [
        _option(
            "--talkers",
            "auto|N|MIN-MAX",
            "How many people speak. With no other hint, they are counted.",
            type=_parse_talkers,
        ),
        _option(
            "--labels",
            "FILE",
            "Some or all of who speaks when: Audacity's labels, RTTM, subtitles, a TextGrid, or a folder.",
            type=PATH,
        ),
        _option("-b --bases", "[NAME=]FILE", BASES_HELP, type=parse_source, multiple=True),
        _flag("--other", "Add other.wav, for whatever the talkers and sources do not explain."),
        _flag("--dereverb", "Take the room's late echo off the voices. It goes to other.wav."),
    ],
    "What to read": [
        _option("--start", "TIME", "Separate only from this time on, as in 75.5 or 1:15.5.", type=TIME),
        _option("--end", "TIME", "Separate only up to this time.", type=TIME),
        _option("--stream", "N", STREAM_HELP, type=click.IntRange(1)),
    ],
    "What to write": [
        _option("-o --output", "DIR", "Where the stems go.", type=PATH, required=True),
        _option("--format", None, FORMAT_HELP, type=FORMATS, default="float"),
        _option("--template", "PATH", "Each file's path under DIR, without its suffix.", default=TEMPLATE),
        _option("--other-name", "NAME", "Write NAME.wav in place of other.wav.", default=OTHER),
        _flag("--turns", "Also write who spoke when: turns.rttm, and turns.txt for Audacity."),
        _flag(
            "--transcript",
            "Also write who said what: transcript.txt, .srt, .vtt and .json. Needs the asr extra.",
        ),
        _option(
            "--recogniser --recognizer recogniser",
            "MODEL",
            "The transcript's Whisper or CTC model: a Hugging Face name, or a folder.",
            default=RECOGNISER,
        ),
        _option(
            "--language", "CODE", "The transcript's language, such as en or it. By default it is detected."
        ),
        _option(
            "--video videos",
            "STEM",
            "Also write the video with this stem, or remix, as its sound. Repeatable.",
            multiple=True,
        ),
        _flag("--plot", "Also write spectrograms.png, with the turns. Needs the plot extra."),
        _flag("--clips", "Also write a file for each utterance, and clips.jsonl, a manifest of them."),
        _option("--level", **LEVEL),
        _option(
            "--turn-down",
            "NAME=DB",
            "Also write remix.wav, the mixture with stem NAME quieter by DB decibels. Repeatable.",
            multiple=True,
        ),
    ],
    "Many mixtures": [
        _option("--list lists", "FILE", "Read mixtures' paths, one a line.", type=PATH, multiple=True),
        _flag("-r --recursive", "Search subfolders too, and mirror them under DIR."),
        _option(
            "-j --jobs processes", "N", "Separate N mixtures at once.", type=click.IntRange(1), default=1
        ),
        _option("--scheduler", "ADDRESS", "Run on this Dask cluster. Needs the cluster extra."),
        _flag("--skip-existing", "Skip each mixture whose outputs all exist."),
        _flag("--json as_json", "Print a JSON line for each mixture, in place of paths."),
    ],
    "The method": [
        _setting("effort", Effort, "More effort takes longer and separates better."),
        _setting(
            "model",
            Model,
            "cmf learns each source's phase, nmf keeps the mixture's, and kameoka fits one to each basis.",
        ),
        _setting("cost", Cost, "What cmf and nmf minimise when they fit their weights."),
        _setting(
            "resynthesis",
            Resynthesis,
            "mixture gives stems that sum to the mixture; model gives only what the model explains.",
        ),
        _flag("--no-adapt", "Use the bases as they are: find no turns, and learn nothing from the mixture."),
        _flag("--no-correction", "Skip the network that corrects what cmf makes of overlapping voices."),
        _flag("--literal", "Copy every training frame as a basis, and add no pitch-shifted copies."),
        _option("--sparsity", "X", "The penalty on the weights.", type=click.FloatRange(0, MAX_SPARSITY)),
        _option("--steps", "N", "How many updates fit the weights.", type=click.IntRange(1, MAX_STEPS)),
        _option(
            "--hop",
            "MS",
            "Milliseconds between frames: 1/2, 1/4 or 1/8 of the window.",
            type=click.FloatRange(0, 1000 * MAX_HOP_SECONDS),
        ),
        _flag("--no-train", "Use no hints: factorise each mixture and write its components."),
        _option(
            "--rank",
            "N",
            f"How many components --no-train writes; {COMPONENTS} by default.",
            type=click.IntRange(2, MAX_SOURCES),
        ),
    ],
}
OPTIONS: list[click.Parameter] = [option for options in SECTIONS.values() for option in options]


class SectionedCommand(click.Command):
    """A command whose help lists its options under the headings of SECTIONS."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rest = [p for p in self.get_params(ctx) if isinstance(p, click.Option) and p not in OPTIONS]
        for title, options in (SECTIONS | {"Other options": rest}).items():
            with formatter.section(title):
                formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))])
