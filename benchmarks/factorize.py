"""Time `factorize` on 16 channels at 44.1 kHz beside NumPy's SVD, and see how time and memory grow.

Exits 1 if any model is slower than the SVD. Memory is the peak of NumPy's arrays, less the input.
"""

import sys
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cmfsep import factorize
from cmfsep.factorization.augmented import FactorModel

RATE, CHANNELS = 44_100, 16
RANKS: dict[FactorModel, int] = {"cmf": 2, "acmf": 2, "rcmf": 4}  # four sources each


def recording(seconds: int) -> NDArray[np.float32]:
    """Four tones mixed at random, in noise."""
    rng = np.random.default_rng(0)
    tones = np.sin(2 * np.pi * np.arange(seconds * RATE)[:, None] / RATE * [441, 700, 1764, 3000])
    audio = 0.01 * rng.standard_normal((seconds * RATE, CHANNELS), np.float32)
    audio += tones @ rng.uniform(-0.2, 0.2, (4, CHANNELS))
    return audio


def fastest(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def svd_seconds(audio: NDArray[np.float32], model: FactorModel) -> float:
    """The SVD that solves this model, already in double precision, in the faster of its two layouts."""
    matrix = audio.astype(np.float64).view(np.complex128 if model == "cmf" else np.float64)
    return min(fastest(partial(np.linalg.svd, layout, full_matrices=False)) for layout in (matrix, matrix.T))


def main() -> int:
    minute, four_minutes = recording(60), recording(240)
    print(
        "| Model | NumPy's SVD, 1 min | `factorize`, 1 min | Random start | 4 min | Memory, 1 min | 4 min |"
    )
    print("|---" * 7 + "|")
    slower = False
    for model, rank in RANKS.items():
        run = partial(factorize, model=model, rank=rank, audio=True)
        short, long = partial(run, minute), partial(run, four_minutes)
        times = [svd_seconds(minute, model), *map(fastest, [short, partial(short, start="random"), long])]
        cells = [f"{time:.2f} s" for time in times] + [f"{peak_megabytes(f):.0f} MB" for f in (short, long)]
        print(f"| {model}, J = {rank} | {' | '.join(cells)} |", flush=True)
        slower |= times[1] > times[0]
    return int(slower)


if __name__ == "__main__":
    sys.exit(main())
