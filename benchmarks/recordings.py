"""Real conversations: each recording of a folder, against the RTTM of the same name, under each hint.

Share is how much of a lone talker's energy lands in their own stem. DER is the diarisation error, with a
collar of 0.25 s. Gain is the SI-SDR improvement, capped at 25 dB, of a file that has a talker on each of
its channels, which are summed for the test. A talker counts if they are alone for 3 s.
"""

import argparse
from pathlib import Path

import numpy as np
from corpus import print_header, print_row, si_sdr
from scipy.optimize import linear_sum_assignment

import cmfsep
from cmfsep.audio import read_audio
from cmfsep.audio.folders import audio_files
from cmfsep.audio.recording import ArrayRecording
from cmfsep.labels.files import read_labels

LEAST_SECONDS, LABEL_SECONDS, CAP = 3, 10, 25


def solos(turns: list[cmfsep.Turn], length: int, rate: int) -> np.ndarray:
    """(talkers, samples)."""
    names = sorted({turn.name for turn in turns})
    speaking = np.zeros((len(names), length), bool)
    for start, end, name in turns:
        speaking[names.index(name), round(start * rate) : round(end * rate)] = True
    alone = speaking & (speaking.sum(axis=0) == 1)
    return alone[alone.sum(axis=1) >= LEAST_SECONDS * rate]


def first_seconds(alone: np.ndarray, rate: int) -> list[cmfsep.Turn]:
    labels = []
    for number, own in enumerate(alone):
        marked = own & (own.cumsum() <= min(LABEL_SECONDS * rate, own.sum() / 2))
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2) / rate
        labels += [cmfsep.Turn(start, end, f"voice-{number}") for start, end in edges.tolist()]
    return labels


def paired(scores: np.ndarray) -> float:
    """The mean score of each row with a column of its own."""
    return scores[linear_sum_assignment(scores, maximize=True)].sum() / len(scores)


def score(path: Path, hint: str) -> list[float]:
    channels, rate = read_audio(path)
    truth, mixture = read_labels(path.with_suffix(".rttm")).turns(), channels.sum(axis=1)
    alone, recording = solos(truth, len(mixture), rate), ArrayRecording(mixture, rate, path.name)
    separator = cmfsep.Separator(settings=cmfsep.Settings(talkers=len(alone) if hint == "count" else None))
    survey = separator.survey(recording, labels=first_seconds(alone, rate) if hint == "labels" else [])
    stems = np.concatenate(list(separator.stream(recording, survey=survey)), axis=1)[:, :, 0]
    talkers = [n for n, name in enumerate(survey.names) if name != "other"]
    energies = np.array([np.square(stems[:, own]).sum(axis=1) for own in alone])
    gains = [
        [si_sdr(stems[n], x) - si_sdr(mixture, x) if stems[n].any() else 0 for n in talkers]
        for x in channels.T
    ]
    return [
        100 * paired((energies / energies.sum(axis=1, keepdims=True))[:, talkers]),
        cmfsep.diarisation_error(survey.turns, truth, collar=0.25).der,
        paired(np.minimum(gains, CAP)) if len(gains) > 1 else np.nan,
        100.0 * (len(alone) <= len(talkers) <= len({turn.name for turn in truth})),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.flac, or other audio, beside NAME.rttm")
    paths = [path for path in audio_files(parser.parse_args().folder) if path.with_suffix(".rttm").exists()]
    if not paths:
        parser.error("expected audio files with an RTTM of the same name")
    print_header("Hint", "Share, %", "DER, %", "Gain, dB", "Counts right, %")
    for title, hint in {"None": "", "`--talkers N`": "count", "10 s of each labelled": "labels"}.items():
        print_row(title, *np.nanmean([score(path, hint) for path in paths], axis=0))


if __name__ == "__main__":
    main()
