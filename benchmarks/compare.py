"""Quality, time and peak memory of cmfsep and of scikit-learn, on mixtures of 8 s at 0 dB.

Each pair's mixtures go to one command, so times include start-up and preparing the bases, once a pair.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from corpus import RATE, Pair, improvement, parse_pairs, print_header, print_row

CMFSEP = [sys.executable, "-m", "cmfsep"]
BASELINE = [sys.executable, Path(__file__).with_name("baseline.py")]
# The tool, its options to train, and its options to separate.
METHODS = {
    "scikit-learn, rank 20": (BASELINE, ["--rank", 20], []),
    "scikit-learn, copied frames": (BASELINE, [], []),
    "cmfsep `--effort fast`": (CMFSEP, [], ["--effort", "fast"]),
    "cmfsep": (CMFSEP, [], []),
    "cmfsep `--effort best`": (CMFSEP, [], ["--effort", "best"]),
    "cmfsep `--no-correction`": (CMFSEP, [], ["--no-correction"]),
    "cmfsep `--model nmf`": (CMFSEP, [], ["--model", "nmf"]),
    "cmfsep `--model kameoka`": (CMFSEP, [], ["--model", "kameoka"]),
}


def run(*command: object) -> tuple[float, float]:
    """Wall seconds, and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(pair: Pair, method: str, work: Path) -> tuple[float, float, float, float, float]:
    """Mean improvement, seconds to train a source, seconds to separate, seconds of audio, and peak MB."""
    tool, to_train, to_separate = METHODS[method]
    training, bases = [], []
    for j, audio in enumerate(pair.training()):
        soundfile.write(work / "train.wav", audio, RATE, "FLOAT")
        training.append(run(*tool, "train", work / "train.wav", "-o", work / f"{j}.npz", *to_train)[0])
        bases += ["-b", work / f"{j}.npz"]
    truths = pair.references()
    (work / "in").mkdir()
    for number, references in enumerate(truths):
        soundfile.write(work / "in" / f"{number}.wav", sum(references), RATE, "FLOAT")
    seconds, memory = run(*tool, "separate", work / "in", *bases, "-o", work / "out", *to_separate)
    gains = [
        improvement(soundfile.read(work / "out" / str(number) / f"{j}.wav")[0], reference, sum(references))
        for number, references in enumerate(truths)
        for j, reference in enumerate(references)
    ]
    return np.mean(gains), np.mean(training), seconds, sum(len(truth[0]) for truth in truths) / RATE, memory


def main() -> None:
    _, pairs = parse_pairs(argparse.ArgumentParser(description=__doc__))
    print_header("Separator", "SI-SDR gain, dB", "Training, s", "Times real time", "Peak MB")
    for method in METHODS:
        figures = []
        for pair in pairs:
            with tempfile.TemporaryDirectory() as work:
                figures.append(measure(pair, method, Path(work)))
        gain, training, seconds, audio, memory = np.transpose(figures)
        print_row(method, gain.mean(), training.mean(), audio.sum() / seconds.sum(), round(memory.max()))


if __name__ == "__main__":
    main()
