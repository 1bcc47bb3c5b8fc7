"""What each part of the method buys, and where it is weak."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import soxr
from corpus import RATE, Pair, improvement, parse_pairs, print_header, print_row, si_sdr
from scipy.signal import butter, fftconvolve, lfilter

import cmfsep
from cmfsep.core.effort import BUDGETS


def separator(pair: Pair, known=(0, 1), seconds=None, training=None, **settings) -> cmfsep.Separator:
    audio = [samples[: seconds and seconds * RATE] for samples in pair.training()]
    bases = {str(j): cmfsep.train(audio[j], RATE, **(training or {})) for j in known}
    return cmfsep.Separator(bases, cmfsep.Settings(**settings))


def gains(separator: cmfsep.Separator, truths: list[list[np.ndarray]], rate: int = RATE) -> np.ndarray:
    """Each source's mean improvement."""
    rows = []
    for references in truths:
        stems = separator.separate(sum(references), rate)
        found = [stems.get(str(j), stems.get("other")) for j in (0, 1)]
        rows.append([improvement(*both, sum(references)) for both in zip(found, references, strict=True)])
    return np.mean(rows, axis=0)


def alone(separator: cmfsep.Separator, pair: Pair) -> float:
    """The mean SI-SDR of a source's stem, when the recording holds nothing else."""
    clips = (each for both in pair.clips() for each in enumerate(both))
    return np.mean([si_sdr(separator.separate(clip, RATE)[str(j)], clip) for j, clip in clips])


def budget(**changes) -> AbstractContextManager:
    return patch.dict(BUDGETS, normal=replace(BUDGETS["normal"], **changes))


def ablation(pairs: list[Pair]) -> None:
    """Of the solver alone, as the corrector would hide some of what each part buys."""
    same = nullcontext()
    variants = {
        "None": (same, {}),
        "The mixture's phase (`--model nmf`)": (same, {"model": "nmf"}),
        "One round of learned phase": (budget(rounds=(1,)), {}),
        "Four rounds, but the weights are not fitted again": (budget(rounds=(4,)), {}),
        "No atoms passed between frames": (
            patch("cmfsep.core.phase.learned.LearnedPhase._continue", return_value=[]),
            {},
        ),
        "No copies at other pitches": (budget(pitches=1), {}),
        "No loudness penalty": (patch("cmfsep.core.magnitude.models.LOUDNESS_PENALTY", 0), {}),
        "`--cost euclidean`": (same, {"cost": "euclidean"}),
        "`--resynthesis model`": (same, {"resynthesis": "model"}),
        "100 factorised bases": (same, {"training": {"method": "factorize", "rank": 100}}),
        "10 s of training audio": (same, {"seconds": 10}),
    }
    print_header("Change", "SI-SDR gain, dB")
    for name, (change, options) in variants.items():
        with change:
            found = [gains(separator(pair, correction=False, **options), pair.references()) for pair in pairs]
        print_row(name, np.mean(found))


def elsewhere(audio: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As through a small microphone, in a room whose echo is 6 dB down and dies in 0.3 s."""
    time = np.arange(RATE // 4) / RATE
    echo = random.standard_normal(len(time)) * 10 ** (-3 * time / 0.3) * (time > 0.004)
    response = 0.5 * echo / np.linalg.norm(echo) + (time == 0)
    return lfilter(*butter(1, [200, 4000], "band", fs=RATE), fftconvolve(audio, response)[: len(audio)])


def conditions(pairs: list[Pair]) -> None:
    tmrs = (-6, -3, 0, 3, 6)
    print_header(
        "Pair", *(f"TMR {tmr}" for tmr in tmrs), "Alone", "Elsewhere", "Elsewhere, `nmf`", "One known"
    )
    rows, random = [], np.random.default_rng(0)
    for pair in pairs:
        both = separator(pair)
        by_tmr = np.array([gains(both, pair.references(tmr)) for tmr in tmrs])
        moved = [
            cmfsep.mix(*(elsewhere(x, random) for x in clips), length="longest")[1] for clips in pair.clips()
        ]
        rows.append(
            [
                *(by_tmr[:, 0] + by_tmr[::-1, 1]) / 2,  # each source at its own TMR
                alone(both, pair),
                gains(both, moved).mean(),
                gains(separator(pair, model="nmf"), moved).mean(),
                np.mean([gains(separator(pair, known=[j]), pair.references())[j] for j in (0, 1)]),
            ]
        )
        print_row(pair.name, *rows[-1])
    print_row("Mean", *np.mean(rows, axis=0))


def harm(pairs: list[Pair]) -> None:
    """The corrector, where it was fitted on little or nothing. Other corpora can give it other sources."""

    def figures(both: cmfsep.Separator, pair: Pair) -> dict[str, float]:
        quiet, loud = gains(both, pair.references(-15)), gains(both, pair.references(15))
        narrow = [[soxr.resample(x, RATE, 8000) for x in clips] for clips in pair.references()]
        return {
            "0 dB": gains(both, pair.references()).mean(),
            "8 kHz": gains(both, narrow, 8000).mean(),
            "A source at -15 dB": (quiet[0] + loud[1]) / 2,
            "A source at +15 dB": (loud[0] + quiet[1]) / 2,
            "SI-SDR of a source whose partner is absent": alone(both, pair),
        }

    plain, corrected = (
        [figures(separator(pair, correction=on), pair) for pair in pairs] for on in (False, True)
    )
    print_header("Case", "`--no-correction`", "Default", "The worst pair's change")
    for case in plain[0]:
        before, after = (np.array([row[case] for row in rows]) for rows in (plain, corrected))
        print_row(case, before.mean(), after.mean(), (after - before).min())


if __name__ == "__main__":
    studies = {study.__name__: study for study in (ablation, conditions, harm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    options, pairs = parse_pairs(parser)
    studies[options.study](pairs)
