"""The options of `cmfsep separate`, under the headings that its help gives them."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import click

from cmfsep.audio.folders import is_folder
from cmfsep.batch.naming import TEMPLATE
from cmfsep.cli.common import FORMAT_HELP, FORMATS, PATH, STREAM_HELP, TIME, level_option, require
from cmfsep.settings import (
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

COMPONENTS = 8


class _Source(click.ParamType):  # type: ignore[type-arg]
    """FILE or NAME=FILE, as a stem's name and a path."""

    name = "source"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, Path]:
        name, named, rest = str(value).partition("=")
        if not named or identity(value):  # a file's own name may hold "="
            path: Path = PATH.convert(value, param, ctx)
            name = path.resolve().name if is_folder(path) else short_name(path)
        elif fault := name_fault(name):
            self.fail(f"there is no file {value}, and the name {name!r} {fault}.", param, ctx)
        else:
            path = PATH.convert(os.path.expanduser(rest), param, ctx)  # noqa: PTH111 (no shell does after "=")
        if str(path) == STDIN:
            self.fail("Standard input is for the mixture; name a file.", param, ctx)
        return name, path


SOURCE = _Source()


def parse_turn_down(words: Sequence[str], stems: Sequence[str]) -> dict[str, float]:
    levels: dict[str, float] = {}
    for word in words:
        name, _, number = word.rpartition("=")
        require(
            name in stems, f"--turn-down {word}: expected NAME=DB, with NAME one of {', '.join(stems[:20])}."
        )
        require(name not in levels, f"--turn-down names {name} twice.")
        try:
            levels[name] = float(number.lower().removesuffix("db"))
        except ValueError:
            levels[name] = math.nan
        require(levels[name] >= 0, f"--turn-down {word}: expected decibels of 0 or more, as in {name}=12.")
    return levels


class _Talkers(click.ParamType):  # type: ignore[type-arg]
    name = "talkers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Talkers:
        if str(value).strip().lower() == "auto":
            return "auto"
        found = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–]\s*(\d{1,9})\s*)?", str(value))
        if not (found and 1 <= int(found[1]) <= int(found[2] or found[1]) <= MAX_TALKERS):
            self.fail(
                f"{value!r} is not auto, a number from 1 to {MAX_TALKERS}, or a range such as 2-4.",
                param,
                ctx,
            )
        return (int(found[1]), int(found[2])) if found[2] else int(found[1])


def _option(names: str, help: str, metavar: str | None = None, **details: Any) -> click.Option:
    """With no `type`, a flag."""
    kind = {} if "type" in details else {"is_flag": True}
    return click.Option(names.split(), help=help, metavar=metavar, **kind, **details)


def _setting(name: str, choices: object, help: str) -> click.Option:
    return _option(f"--{name}", help, type=click.Choice(get_args(choices)), default=getattr(Settings(), name))


SECTIONS = {
    "What you know of the sources (hints combine)": [
        _option(
            "--talkers",
            "How many people speak. With no other hint, auto is the default.",
            "auto|N|MIN-MAX",
            type=_Talkers(),
        ),
        _option(
            "--labels",
            "Some or all of who speaks when: Audacity's labels, RTTM, subtitles, a TextGrid, or a folder.",
            "FILE",
            type=PATH,
        ),
        _option(
            "-b --bases",
            "One source: clean audio of it, or bases from `cmfsep train`. Repeatable.",
            "[NAME=]FILE",
            type=SOURCE,
            multiple=True,
        ),
        _option("--other", "Add other.wav, for whatever those sources do not explain."),
        _option("--dereverb", "Take the room's late echo off the voices. It goes to other.wav."),
    ],
    "What to read": [
        _option("--start", "Preview from this time on, as in 75.5 or 1:15.5.", type=TIME),
        _option("--end", "Preview up to this time.", type=TIME),
        _option("--stream", STREAM_HELP, "N", type=click.IntRange(1)),
    ],
    "What to write": [
        _option("-o --output", "Where the stems go.", "DIR", type=PATH, required=True),
        _option("--format", FORMAT_HELP, type=FORMATS, default="float"),
        _option(
            "--template", "Each file's path under DIR, less its suffix.", "PATH", type=str, default=TEMPLATE
        ),
        _option("--other-name", "What other.wav is called.", "NAME", type=str, default=OTHER),
        _option("--turns", "Also write who spoke when: turns.rttm, and turns.txt for Audacity."),
        _option(
            "--transcript",
            "Also write who said what: transcript.txt, .srt, .vtt and .json. Needs the asr extra.",
        ),
        _option(
            "--recogniser --recognizer recogniser",
            "The transcript's Whisper or CTC model: a Hugging Face name, or a folder.",
            "MODEL",
            type=str,
            default=RECOGNISER,
        ),
        _option(
            "--language", "The language spoken, such as en or it. By default it is found.", "CODE", type=str
        ),
        _option(
            "--video videos",
            "Also write the video with this stem, or remix, as its sound. Repeatable.",
            "STEM",
            type=str,
            multiple=True,
        ),
        _option("--plot", "Also write spectrograms.png, with the turns. Needs the plot extra."),
        _option("--clips", "Also write a file for each utterance, and clips.jsonl, a manifest of them."),
        click.Option(["--level"], **level_option("with every talker equally loud")),
        _option(
            "--turn-down",
            "Also write remix.wav, the mixture with this source quieter by DB decibels. Repeatable.",
            "NAME=DB",
            type=str,
            multiple=True,
        ),
    ],
    "Many mixtures": [
        _option("--list lists", "Read mixtures' paths, one a line.", "FILE", type=PATH, multiple=True),
        _option("-r --recursive", "Search subfolders too, and mirror them under DIR."),
        _option("-j --jobs processes", "Mixtures at once.", "N", type=click.IntRange(1), default=1),
        _option("--scheduler", "Run on this Dask cluster. Needs the cluster extra.", "ADDRESS", type=str),
        _option("--skip-existing", "Skip each mixture whose outputs all exist."),
        _option("--json as_json", "Print a JSON line for each mixture, in place of paths."),
    ],
    "The method": [
        _setting("effort", Effort, "Trades time for quality."),
        _setting(
            "model",
            Model,
            "Learn each source's phase, keep the mixture's, or fit a free phase to each basis.",
        ),
        _setting("cost", Cost, "What the weights of cmf and nmf minimise."),
        _setting("resynthesis", Resynthesis, "Stems that sum to the mixture, or stems from the model alone."),
        _option(
            "--no-adapt", "Use the bases as they are: find no turns, and learn nothing from the mixture."
        ),
        _option("--no-correction", "Leave overlapping voices as cmf made them, with no network after it."),
        _option("--literal", "Copy every training frame as a basis, and none at another pitch."),
        _option("--sparsity", "The penalty on the weights.", "X", type=click.FloatRange(0, 1000)),
        _option("--steps", "Multiplicative steps of the fit.", "N", type=click.IntRange(1, MAX_STEPS)),
        _option(
            "--hop",
            "Milliseconds between frames: 1/2, 1/4 or 1/8 of the window.",
            "MS",
            type=click.FloatRange(0, 1000),
        ),
        _option("--no-train", "Use no hints: factorise each mixture and write its components."),
        _option(
            "--rank",
            f"How many components --no-train writes; {COMPONENTS} by default.",
            "N",
            type=click.IntRange(2, MAX_SOURCES),
        ),
    ],
}
OPTIONS: list[click.Parameter] = [option for options in SECTIONS.values() for option in options]


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rest = [p for p in self.get_params(ctx) if isinstance(p, click.Option) and p not in OPTIONS]
        for title, options in (SECTIONS | {"Other options": rest}).items():
            with formatter.section(title):
                formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))])
