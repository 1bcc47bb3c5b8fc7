"""Speech 0, 10 and 20 dB above noise, under each hint, beside a textbook Wiener filter.

Each cell is the voice's gain in SI-SDR at the three ratios. Every noise meets one talker, in turn.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from corpus import RATE, SECONDS, audio_files, improvement, parse_pairs, print_header, print_row, read
from scipy.signal import lfilter

import cmfsep
from cmfsep.dsp.stft import Stft

RATIOS = (0, 10, 20)
TRAINING_SECONDS = 30  # of a synthetic noise

Clean = Callable[[np.ndarray], np.ndarray]


def synthetic(kind: str, seconds: float, seed: int) -> np.ndarray:
    random, time = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    white = random.standard_normal(len(time))
    rumble = lfilter([0.1], [1, -0.95], white)
    if kind == "traffic":
        return rumble * np.exp(np.sin(0.9 * time + seed))
    if kind == "keyboard":
        strokes = (random.random(len(time)) < 5 / RATE) * random.uniform(0.3, 1, len(time))
        return np.diff(white, prepend=0) * (lfilter([1], [1, -0.99], strokes) + 0.005)
    if kind == "engine":
        turns = 2 * np.pi * np.cumsum(110 * (1 + 0.04 * np.sin(0.7 * time + seed))) / RATE
        return sum(np.sin(h * turns + h * h) / h for h in range(1, 30)) + 0.5 * rumble
    return rumble + 0.1 * white


def noises(folder: Path | None) -> dict[str, list[np.ndarray]]:
    """Each one's training audio, and then its test clips."""
    if folder is None:
        lengths = [TRAINING_SECONDS, SECONDS, SECONDS, SECONDS]
        kinds = ("fan", "traffic", "keyboard", "engine")
        return {kind: [synthetic(kind, n, seed) for seed, n in enumerate(lengths)] for kind in kinds}
    return {path.parent.name: recordings(path.parent) for path in sorted(folder.glob("*/train.*"))}


def recordings(folder: Path) -> list[np.ndarray]:
    clips = (read(path)[: SECONDS * RATE] for path in audio_files(folder, "test-*"))
    return [read(audio_files(folder, "train")[0]), *clips]


def wiener(mixture: np.ndarray) -> np.ndarray:
    """Ephraim and Malah's decision-directed prior, against the mean of the quietest fifth of the frames."""
    stft = Stft(512)
    spectrum = stft.analyse(mixture)
    power = np.abs(spectrum) ** 2
    ratios = power / (power[np.argsort(power.sum(axis=1))[: len(power) // 5]].mean(axis=0) + 1e-12)
    last = np.zeros(stft.bins)
    for frame, ratio in zip(spectrum, ratios, strict=True):
        prior = 0.9 * last + 0.1 * np.maximum(ratio - 1, 0)
        gain = np.maximum(prior / (1 + prior), 0.1)
        frame *= gain
        last = gain**2 * ratio
    return stft.synthesise(spectrum, len(mixture))


def cleaners(voice_sample: np.ndarray, noise_sample: np.ndarray) -> dict[str, Clean]:
    voice, noise = cmfsep.train(voice_sample, RATE), cmfsep.train(noise_sample, RATE)

    def given(stem: str, talkers: int | None = None, **bases: cmfsep.Bases) -> Clean:
        separator = cmfsep.Separator(bases, cmfsep.Settings(talkers=talkers))
        return lambda mixture: separator.separate(mixture, RATE)[stem]

    return {
        "Both samples": given("voice", voice=voice, noise=noise),
        "The voice's": given("voice", voice=voice),
        "The noise's": given("other", noise=noise),
        "None": given("talker-1", talkers=1),
        "Wiener filter": wiener,
    }


def gains(clean: Clean, voices: list[np.ndarray], clips: list[np.ndarray]) -> np.ndarray:
    """(ratios, clips)."""
    mixtures = [
        [cmfsep.mix(*both, tmr=ratio, length="shortest") for both in zip(voices, clips, strict=False)]
        for ratio in RATIOS
    ]
    return np.array([[improvement(clean(mix), parts[0], mix) for mix, parts in row] for row in mixtures])


def cell(table: np.ndarray) -> str:
    return " / ".join(f"{gain:.1f}" for gain in table.mean(axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noises", type=Path, help="laid out as the corpus is; by default, synthetic ones")
    options, pairs = parse_pairs(parser)
    talkers, sounds = [folder for pair in pairs for folder in pair.folders], noises(options.noises)
    if not sounds:
        parser.error(f"expected folders in {options.noises} that hold train.flac")
    rows: list[list[np.ndarray]] = []
    for index, (name, (sample, *clips)) in enumerate(sounds.items()):
        voice, *speech = recordings(talkers[index % len(talkers)])
        methods = cleaners(voice, sample)
        if not rows:
            print_header("Noise", *methods)
        rows.append([gains(clean, speech, clips) for clean in methods.values()])
        print_row(name, *map(cell, rows[-1]))
    columns = [np.hstack(column) for column in zip(*rows, strict=True)]
    print_row("Mean", *map(cell, columns))
    print_row("Worst", *(float(column.min()) for column in columns))


if __name__ == "__main__":
    main()
