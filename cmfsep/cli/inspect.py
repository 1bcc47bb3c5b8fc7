"""cmfsep inspect"""

import json
from pathlib import Path

import click

from cmfsep.cli.common import PATH, print_line, print_paths, require
from cmfsep.system.outputs import atomic_outputs
from cmfsep.system.paths import short_name

_AUDIO_INSIDE = {
    "all": "the training audio; whoever has this file can listen to it",
    "fragments": "scattered fragments of the training audio, one window long and below 2 kHz",
    "none": "none",
}


@click.command(short_help="Show what a bases file holds.")
@click.argument("path", metavar="NAME.npz", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--plot", metavar="PICTURE.png", type=PATH, help="Also draw the bases. Needs the plot extra.")
def inspect(path: Path, as_json: bool, plot: Path | None) -> None:
    """Show how NAME.npz was trained, how many bases it has, and whether it holds audio."""
    from cmfsep import plots
    from cmfsep.bases.stored import load_with_version

    if plot:
        require(
            plot.suffix.lower() == ".png", f"{plot} would hold a PNG picture, so its name must end in .png."
        )
        plots.require()
    bases, version = load_with_version(path)
    count, spectra = bases.overview()
    if bases.audio.size:
        audio = "all"
    elif bases.examples.size:
        audio = "fragments"
    else:
        audio = "none"
    facts = {
        "source": short_name(path),
        "version": version,
        "method": bases.method,
        "model": bases.model,
        "bases": count,
        "rate": bases.rate,
        "window": bases.window,
        "size": bases.stft.size,
        "hop": bases.stft.hop,
        "seconds": round(bases.seconds, 3),
        "audio": audio,
    }
    if plot:
        title = f"{facts['source']}: {count} bases"
        if len(spectra) < count:
            title += f", {len(spectra)} shown"
        with atomic_outputs([plot], [path]) as (temporary,):
            plots.save_bases(spectra, bases.rate, title, temporary)
    if as_json:
        print_line(json.dumps(facts))
        return
    origin = "copied, for every model" if audio == "all" else f"factorised for {bases.model}"
    lines = {
        "Source": facts["source"],
        "Format": f"version {version}",
        "Bases": f"{count}, {origin}",
        "Trained on": f"{bases.seconds:.1f} s at {bases.rate} Hz",
        "STFT": f"{1000 * bases.window:g} ms window ({bases.stft.size} samples), hop {bases.stft.hop}",
        "Learned phase": "no" if audio == "none" else "yes",
        "Audio inside": _AUDIO_INSIDE[audio],
    }
    for label, text in lines.items():
        print_line(f"{label:<15}{text}")
    print_paths([plot] if plot else [])
