"""What the benchmarks share: a corpus folder, its mixtures, and their scores."""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soxr

import cmfsep
from cmfsep.audio import read_audio

SAMPLE_DATA = Path(__file__).parents[1] / "sample_data"
RATE = 16_000
SECONDS = 8  # of each test clip that are used


@dataclass(frozen=True)
class Pair:
    """Two folders, each with train.flac and test-N.flac. WAV does too."""

    folders: tuple[Path, ...]

    @property
    def name(self) -> str:
        return "+".join(folder.name for folder in self.folders)

    def training(self) -> list[np.ndarray]:
        return [read(audio_files(folder, "train")[0]) for folder in self.folders]

    def clips(self) -> list[list[np.ndarray]]:
        """Each test clip of the first source, with the matching one of the second."""
        files = zip(*(audio_files(folder, "test-*") for folder in self.folders), strict=False)
        return [[read(path)[: SECONDS * RATE] for path in paths] for paths in files]

    def references(self, tmr: float = 0) -> list[list[np.ndarray]]:
        return [cmfsep.mix(*clips, tmr=tmr, length="longest")[1] for clips in self.clips()]


def audio_files(folder: Path, stem: str) -> list[Path]:
    paths = sorted(path for path in folder.glob(f"{stem}.*") if path.suffix in (".flac", ".wav"))
    if not paths:
        raise SystemExit(f"{folder}: holds no {stem}.flac or {stem}.wav")
    return paths


@cache
def read(path: Path) -> np.ndarray:
    """The first channel, at RATE."""
    audio, rate = read_audio(path)
    return audio[:, 0] if rate == RATE else soxr.resample(audio[:, 0], rate, RATE)


def si_sdr(estimate: np.ndarray, reference: np.ndarray) -> float:
    return cmfsep.evaluate({"": estimate}, {"": reference}, RATE, bss=False)[""].si_sdr


def improvement(estimate: np.ndarray, reference: np.ndarray, mixture: np.ndarray) -> float:
    return si_sdr(estimate, reference) - si_sdr(mixture, reference)


def parse_pairs(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[Pair]]:
    parser.add_argument("--corpus", type=Path, default=SAMPLE_DATA, help="holds a folder for each source")
    parser.add_argument("--pairs", nargs="*", metavar="A+B", help="by default, the folders two by two")
    options = parser.parse_args()
    names = sorted({path.parent.name for path in options.corpus.glob("*/train.*")})
    pairs = [pair.split("+") for pair in options.pairs or []] or list(
        zip(names[::2], names[1::2], strict=False)
    )
    if not pairs or any(len(pair) != 2 for pair in pairs):
        parser.error(f"expected pairs such as anna+ben, of folders in {options.corpus} that hold train.flac")
    return options, [Pair(tuple(options.corpus / name for name in pair)) for pair in pairs]


def print_row(*cells: object) -> None:
    print("| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")
