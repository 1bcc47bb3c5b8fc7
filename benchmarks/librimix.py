"""Gains on a folder laid out as LibriMix's are: s1/ and s2/, with a file for each mixture in both.

A file is named after its two utterances, as in 1089-134686-0000_121-121726-0003.wav, where an utterance's
name starts with its talker and chapter. Each talker's sample is their other utterances in the folder.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from corpus import RATE, improvement, print_header, print_row, read

import cmfsep

SAMPLE_SECONDS = 60
METHODS = {
    "cmfsep": {},
    "`--effort fast`": {"effort": "fast"},
    "`--no-correction`": {"correction": False},
    "`--model nmf`": {"model": "nmf"},
}

Utterances = dict[str, dict[str, Path]]  # by talker, and then by the utterance's name


def index(folder: Path, names: list[str]) -> Utterances:
    utterances = defaultdict(dict)
    for name in names:
        for source, utterance in zip(("s1", "s2"), Path(name).stem.split("_"), strict=True):
            utterances[utterance.partition("-")[0]].setdefault(utterance, folder / source / name)
    return utterances


def sample_for(utterance: str, utterances: Utterances) -> cmfsep.Bases | None:
    clips = []
    for other, path in utterances[utterance.partition("-")[0]].items():
        if other != utterance and sum(map(len, clips)) < SAMPLE_SECONDS * RATE:
            clips.append(read(path))
    return cmfsep.train(clips, RATE) if clips else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--mixtures", type=int, default=100, help="how many are scored, spread over the folder"
    )
    options = parser.parse_args()
    names = sorted(path.name for path in options.folder.glob("s1/*_*.*"))
    if not names:
        parser.error(f"{options.folder} holds no s1/FIRST_SECOND.wav")
    utterances, gains = index(options.folder, names), defaultdict(list)
    for name in names[:: -(-len(names) // options.mixtures)]:
        first, second = (sample_for(utterance, utterances) for utterance in Path(name).stem.split("_"))
        if not (first and second):
            continue
        truth = {source: read(options.folder / source / name) for source in ("s1", "s2")}
        mixture = sum(truth.values())
        for method, settings in METHODS.items():
            stems = cmfsep.separate(mixture, RATE, {"s1": first, "s2": second}, **settings)
            gains[method].append(np.mean([improvement(stems[key], truth[key], mixture) for key in truth]))
    print_header("Separator", "Mixtures", "SI-SDR gain, dB", "Worst, dB")
    for method, own in gains.items():
        print_row(method, len(own), np.mean(own), np.min(own))


if __name__ == "__main__":
    main()
