"""Examples that are kept on disk, as cmfsep itself has to run on simulated audio for each."""

import pickle
import zlib
from collections.abc import Callable, Iterable
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from cmfsep.system.processors import count_cores

Example = TypeVar("Example")

_make: Callable[
    [Generator], Iterable[Any]
]  # Forked workers inherit it, so the corpus is not pickled for them.


def gather(make: Callable[[Generator], Iterable[Example]], count: int, folder: Path) -> list[Example]:
    """The examples of so many scenes, each seeded by its number and the folder's name.

    Scenes that are in the folder already are not made again, so this goes on where it was stopped.
    """
    global _make
    _make = make
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.pickle" for number in range(count)]
    missing = [path for path in paths if not path.exists()]
    with get_context("fork").Pool(count_cores()) as pool:
        for _ in tqdm(pool.imap_unordered(_make_scene, missing), folder.name, len(missing), disable=None):
            pass
    return [example for path in paths for example in pickle.loads(path.read_bytes())]


def _make_scene(path: Path) -> None:
    random = np.random.default_rng([zlib.crc32(path.parent.name.encode()), int(path.stem)])
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(pickle.dumps(list(_make(random))))
    unfinished.replace(path)
