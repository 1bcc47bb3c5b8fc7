"""cmfsep factorize"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cmfsep.cli.common import (
    PATH,
    print_error,
    print_line,
    print_paths,
    progress_bar,
    quiet_option,
    refuse_given,
    require,
    stream_option,
)
from cmfsep.errors import CmfsepError
from cmfsep.system.outputs import atomic_outputs, check_outputs
from cmfsep.system.paths import input_name

if TYPE_CHECKING:
    from cmfsep.factorization.result import Factorization

SHARE = click.FloatRange(0, 1)


@click.command()
@click.argument("data", type=PATH, metavar="MATRIX.npy|ARRAY.wav")
@click.option("-o", "--output", type=PATH, required=True, help="The .npz to write: A, X, costs and any B.")
@click.option("--model", type=click.Choice(["cmf", "acmf", "rcmf"]), required=True, help="See above.")
@click.option("--rank", type=click.IntRange(1), metavar="J", required=True, help="The number of rows of X.")
@click.option("--sources", "folder", type=PATH, help="Folder for audio sources.  [default: the output's]")
@click.option("--nonnegative", is_flag=True, help="rcmf: keep X at or above zero.")
@click.option("--weight-sparsity", type=SHARE, default=0.0, help="rcmf: make X sparse; 0.01 is mild.")
@click.option("--basis-sparsity", type=SHARE, default=0.0, help="rcmf: make |A| sparse; 0.01 is mild.")
@click.option("--start", type=click.Choice(["svd", "random"]), default="svd", help="The first bases.")
@click.option("--seed", type=click.IntRange(0), help="For the random start.  [default: 0]")
@click.option(
    "--tolerance", type=SHARE, default=1e-7, help="Stop when the cost falls by less than this share."
)
@click.option("--max-iterations", type=click.IntRange(1), default=10_000, help="Stop here at the latest.")
@stream_option
@quiet_option
def factorize(
    data: Path, output: Path, folder: Path | None, stream: int | None, quiet: bool, **options: Any
) -> None:
    """Factorise a complex matrix or a microphone array.

    \b
      cmf    Y ≈ A X           for circular data
      acmf   Y ≈ A X + B X*    for noncircular data, such as pairs of microphones
      rcmf   Y ≈ A X, X real   for real sources; X can be non-negative and sparse

    A .npy file holds Y, a column a sample. In audio, each pair of channels is the real and the imaginary
    part of a row, and the sources are written too, as OUTPUT-source-N.wav: J of them for rcmf, otherwise 2J.
    This cmf is not the spectrogram model of `cmfsep separate`.

    \b
      cmfsep factorize array.wav --model acmf --rank 1 -o array.npz
    """
    from cmfsep.audio import AudioWriter
    from cmfsep.factorization import factorizing
    from cmfsep.factorization.reading import open_matrix

    if options["model"] != "rcmf":
        refuse_given(["nonnegative", "weight_sparsity", "basis_sparsity"], "needs --model rcmf.")
    require(options["seed"] is None or options["start"] == "random", "--seed needs --start random.")
    check_outputs([output], [data])
    with (
        open_matrix(data, stream, print_error) as (matrix, rate),
        progress_bar("Factorising", quiet) as progress,
    ):
        if not rate:
            refuse_given(["folder", "stream"], "needs audio, and this is a matrix; its sources are X.")
        try:
            result = factorizing.factorize(matrix, audio=bool(rate), progress=progress, **options)
        except CmfsepError as error:
            raise CmfsepError(f"{input_name(data)}: {error}") from error

    sources = list(result.sources()) if rate else []
    folder = folder or output.parent
    paths = [output, *(folder / f"{output.stem}-source-{n}.wav" for n in range(1, len(sources) + 1))]
    with atomic_outputs(paths, inputs=[data]) as temporaries:
        with temporaries[0].open("wb") as file:
            result.save(file)
        if rate:
            for source, temporary, path in zip(sources, temporaries[1:], paths[1:], strict=True):
                with AudioWriter(temporary, rate, 1, name=path) as writer:
                    writer.write(source)
    print_line(summary(result))
    print_paths(paths, quiet)
    if not result.converged:
        print_error(f"{input_name(data)}: stopped before the cost had settled; raise --max-iterations")


def summary(result: "Factorization") -> str:
    error = f"error {10 * math.log10(1 - result.fit):.1f} dB" if result.fit < 1 else "exact"
    best = ", ".join(f"{model} {fit:.2%}" for model, fit in result.best_fits.items())
    return (
        f"fit             {result.fit:.2%} of the energy ({error})\n"
        f"best at rank {len(result.X):<2} {best}\n"
        f"noncircularity  {result.noncircularity:.2f} (at 0, acmf gains nothing over cmf; real data has 1)\n"
        f"iterations      {len(result.costs)}"
    )
