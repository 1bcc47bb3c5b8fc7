"""Fit one of the package's models: python -m fitting MODEL DATA."""

import hashlib
import importlib
from pathlib import Path

import click
import torch
from threadpoolctl import threadpool_limits

from cmfsep.networks.inference import FOLDER
from fitting import corpus
from fitting.datasets import MANIFEST, DataError, Entry, read_manifest
from fitting.job import Job

MODELS = (
    "speech",
    "speakers",
    "colour",
    "verification",
    "confidence",
    "corrector",
    "presence",
    "denoiser",
    "fusion",
)
# The package's networks that make each one's examples.
USES = {
    "verification": ("speech", "speakers", "colour"),
    "tuning": ("speech", "speakers", "colour"),
    "confidence": ("speech", "speakers", "colour", "verification"),
    "presence": ("speech", "corrector"),
    "fusion": ("speech", "denoiser"),
}
# Speech Commands adds many talkers, but they say single words. Only the models that need talkers hear it.
HEAR_SINGLE_WORDS = ("speech", "speakers", "colour")
Folder = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("model", type=click.Choice([*MODELS, "tuning"]))
@click.argument("data", type=Folder)
@click.option("--manifest", type=Folder, default=MANIFEST, help="The folder of the manifest's tables.")
@click.option("--work", type=Folder, default="out/fitting", help="For decoded audio and checkpoints.")
@click.option("--weights", type=Folder, default=FOLDER, help="Where the model goes. [default: the package]")
@click.option("--fraction", type=click.FloatRange(0, 1), default=1.0, help="Of the schedule, for a trial.")
@click.option("--threads", type=click.IntRange(1), default=1, help="PyTorch's. They change the last digits.")
def main(
    model: str, data: Path, manifest: Path, work: Path, weights: Path, fraction: float, threads: int
) -> None:
    try:
        corpora = corpus.load(_tables(model, manifest), data, work / "audio")
    except DataError as error:
        raise click.ClickException(str(error)) from error
    threadpool_limits(1, "blas")
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    weights.mkdir(parents=True, exist_ok=True)
    job = Job(corpora, work / _run_name(model, manifest, fraction), weights, fraction)
    figure = importlib.import_module(f"fitting.{model}").fit(job)
    print(f"{model}: {figure}")


def _tables(model: str, manifest: Path) -> dict[str, list[Entry]]:
    """The data sets that the model learns from."""
    tables = read_manifest(manifest)
    if model not in HEAR_SINGLE_WORDS:
        tables.pop("speech_commands", None)
    return tables


def _run_name(model: str, manifest: Path, fraction: float) -> str:
    """It changes with the audio and the weights that the model is made from, though not with the code."""
    files = [*sorted(manifest.glob("*.tsv")), *(FOLDER / f"{name}.npz" for name in USES.get(model, ()))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files))
    return f"{digest.hexdigest()[:12]}-{fraction:g}"


if __name__ == "__main__":
    main()
