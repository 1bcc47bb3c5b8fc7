"""Every job's speed against real time and its peak memory, as whole commands; and `Live`'s, block by block.

The recordings are made from the first pair of talkers, and repeated to the length that is asked for.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

import numpy as np
import soundfile
import soxr
from corpus import RATE, Pair, parse_pairs, print_header, print_row
from scipy.signal import fftconvolve, lfilter

import cmfsep

FULL, BLOCK = 48_000, 480  # Hz, and a sound card's 10 ms
BASES = "-b a.npz -b b.npz"
JOBS = {
    "A conversation, no hint": "separate talk.wav",
    "A conversation, stereo": "separate talk-stereo.wav",
    "A conversation, `--talkers 2 --other`": "separate talk.wav --talkers 2 --other",
    "Two at once, with bases": f"separate both.wav {BASES}",
    "Two at once, stereo": f"separate both-stereo.wav {BASES}",
    "Two at once, `--effort fast`": f"separate both.wav {BASES} --effort fast",
    "Two at once, `--effort best`": f"separate both.wav {BASES} --effort best",
    "Cleaning": "separate noisy.wav --talkers 1",
    "Cleaning, stereo": "separate noisy-stereo.wav --talkers 1",
    "Cleaning, with a sample": "separate noisy.wav -b a.npz",
    "Cleaning, `--dereverb`": "separate talk.wav --talkers 1 --dereverb",
    "A conversation, `--level`": "separate talk.wav --level",
    "A conversation, `--clips`": "separate talk.wav --clips",
    "`debleed`, two tracks": "debleed a.wav b.wav",
    "`debleed --align --clean`": "debleed a.wav b.wav --align --clean",
    "`train`": "train a.wav -o out/a.npz",
    "`mix`": "mix a.wav b.wav -o out/both.wav --references out/truth",
    "`evaluate`": "evaluate out/truth --references out/truth --mixture out/both.wav",
}
# A child's peak memory starts at its parent's, so each job is the child of a small one.
MEASURE = (
    "import os, sys; _, status, use = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0);"
    "print(use.ru_maxrss >> (20 if sys.platform == 'darwin' else 10)); sys.exit(bool(status))"
)


def recordings(pair: Pair) -> dict[str, np.ndarray]:
    random, clips = np.random.default_rng(0), [np.concatenate(own) for own in zip(*pair.clips(), strict=True)]
    echoes = random.normal(0, 0.02, (2, 3000, 2)) * np.exp(-np.arange(3000) / 600)[:, None]
    echoes[0, [0, 3], [0, 1]] = echoes[1, [4, 0], [0, 1]] = 1

    def seated(sources: list[np.ndarray]) -> list[np.ndarray]:
        return [fftconvolve(x[:, None], h, axes=0) / 2 for x, h in zip(sources, echoes, strict=True)]

    turns = cmfsep.mix_conversation(dict(zip("ab", pair.training(), strict=True)), RATE).references
    (a, b), both = seated([*turns.values()]), sum(seated(cmfsep.mix(*clips)[1]))
    rumble = lfilter([0.01], [1, -0.9], random.standard_normal((len(clips[0]), 2)), axis=0)
    stereo = {"talk": a + b, "both": both, "noisy": clips[0][:, None] / 2 + rumble}
    found = {f"{name}-stereo": x for name, x in stereo.items()} | {k: x[:, 0] for k, x in stereo.items()}
    found |= {"a": a[:, 0] + 0.2 * b[:, 0], "b": b[:, 1] + 0.2 * a[:, 1]}
    return {name: soxr.resample(audio, RATE, FULL) for name, audio in found.items()}


def write(name: str, audio: np.ndarray, length: int) -> None:
    random = np.random.default_rng(0)
    with soundfile.SoundFile(f"{name}.wav", "w", FULL, audio.size // len(audio), "PCM_24") as file:
        for start in range(0, length, len(audio)):
            part = audio[: length - start]
            file.write(part + 3e-4 * random.standard_normal(part.shape, np.float32))


def command(line: str) -> tuple[float, int]:
    """Its seconds, and its peak in MB."""
    words = line.split() + ["-o", "out"] * line.startswith(("separate", "debleed"))
    start, words = (
        time.perf_counter(),
        [sys.executable, "-c", MEASURE, sys.executable, "-m", "cmfsep", *words],
    )
    peak = subprocess.run([*words, "-q"], check=True, capture_output=True).stdout.split()[-1]
    return time.perf_counter() - start, int(peak)


def block_times(audio: np.ndarray, bases: dict[str, cmfsep.Bases], latency: float) -> np.ndarray:
    live, times = cmfsep.Live(FULL, bases, latency=latency), [time.perf_counter()]
    for start in range(0, len(audio), BLOCK):
        live.push(audio[start : start + BLOCK])
        times.append(time.perf_counter())
    return 1000 * np.diff(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--only", default="", help="the jobs whose titles hold this")
    options, (pair, *_) = parse_pairs(parser)
    audio, seconds = recordings(pair), 60 * options.minutes
    bases = {name: cmfsep.train(x, RATE) for name, x in zip("ab", pair.training(), strict=True)}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, samples in audio.items():
            write(name, samples, round(seconds * FULL))
        for name, own in bases.items():
            own.save(f"{name}.npz")
        print_header(f"{options.minutes:g} minutes at 48 kHz", "Times real time", "MB")
        for title in filter(lambda title: options.only in title, JOBS):
            taken, peak = command(JOBS[title])
            print_row(title, round(seconds / taken), peak)
    print()
    print_header("Live, in blocks of 10 ms", "Mean, ms", "99th percentile, ms", "Slowest, ms")
    for title, name, known, latency in (
        ("Two voices", "both", bases, 0.064),
        ("Two voices, `--latency 32`", "both", bases, 0.032),
        ("Cleaning", "noisy", {}, 0.064),
        ("Cleaning, with a sample", "noisy", {"a": bases["a"]}, 0.064),
    ):
        times = block_times(audio[name], known, latency)
        print_row(title, times.mean(), np.quantile(times, 0.99), times.max())


if __name__ == "__main__":
    main()
