"""cmfsep inspect"""

import json
from pathlib import Path

import click

from cmfsep.cli.common import PATH, print_line, print_paths
from cmfsep.errors import import_extra
from cmfsep.system.outputs import atomic_outputs
from cmfsep.system.paths import short_name


@click.command(short_help="Show what a bases file holds.")
@click.argument("path", metavar="NAME.npz", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--plot", metavar="PICTURE.png", type=PATH, help="Also draw the bases. Needs the plot extra.")
def inspect(path: Path, as_json: bool, plot: Path | None) -> None:
    """Show how NAME.npz was trained, how many bases it has, and whether it holds audio."""
    from cmfsep.bases.stored import load_with_version

    if plot:
        if plot.suffix.lower() != ".png":
            raise click.UsageError(f"{plot} would hold a PNG picture, so its name must end in .png.")
        import_extra("matplotlib", "plot")
    bases, version = load_with_version(path)
    count, spectra = bases.overview()
    audio = "all" if bases.audio.size else "fragments" if bases.examples.size else "none"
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
        from cmfsep.plots import save_bases

        title = f"{facts['source']}: {count} bases" + (
            f", {len(spectra)} shown" if len(spectra) < count else ""
        )
        with atomic_outputs([plot], [path]) as (temporary,):
            save_bases(spectra, bases.rate, title, temporary)
    if as_json:
        print_line(json.dumps(facts))
        return
    lines = {
        "Source": facts["source"],
        "Format": f"version {version}",
        "Bases": f"{count}, "
        + ("copied, for every model" if audio == "all" else f"factorised for {bases.model}"),
        "Trained on": f"{bases.seconds:.1f} s at {bases.rate} Hz",
        "STFT": f"{1000 * bases.window:g} ms window ({bases.stft.size} samples), hop {bases.stft.hop}",
        "Learned phase": "no" if audio == "none" else "yes",
        "Audio inside": _AUDIO[audio],
    }
    for label, text in lines.items():
        print_line(f"{label:<15}{text}")
    print_paths([plot] if plot else [])


_AUDIO = {
    "all": "the training audio; whoever has this file can listen to it",
    "fragments": "scattered fragments of the training audio, one window long and below 2 kHz",
    "none": "none",
}
