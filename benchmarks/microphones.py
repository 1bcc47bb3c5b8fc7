"""Several microphones: what position adds to one channel, what ILRMA makes of the same, and debleeding.

Figures are the mean improvement in SI-SDR, in dB. Rooms are simulated, each pair of talkers gets another, and
heads move by up to 3 cm from turn to turn.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soxr
from corpus import RATE, SECONDS, Pair, parse_pairs, print_header, print_row
from scipy.optimize import linear_sum_assignment
from scipy.signal import fftconvolve, istft, stft

import cmfsep
from cmfsep.audio import read_audio

SPEECH = 45  # seconds of each talker in a conversation
TONE = 0.01  # the room's noise, of the mixture's amplitude

Responses = Callable[
    [int, float], np.ndarray
]  # a talker, and how far the talk has come -> (taps, microphones)


@dataclass
class Scene:
    """images: (sources, samples, channels). Without bases, the hint is their number."""

    images: np.ndarray
    bases: dict[str, cmfsep.Bases] = field(default_factory=dict)

    def mixture(self) -> np.ndarray:
        clean = self.images.sum(axis=0)
        return clean + TONE * clean.std(axis=0) * np.random.default_rng(0).standard_normal(clean.shape)


class Room:
    """A table with seats around it, and microphones on it or in front of each seat."""

    def __init__(self, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        self.size, self.decay = random.uniform([4, 4, 2.5], [7, 6, 3.2]), random.uniform(0.25, 0.5)
        self.table = np.append(self.size[:2] / 2 + random.uniform(-0.4, 0.4, 2), 0.9)
        angles = random.uniform(0, 0.6) + np.array([0.2, 2.2, 4.4, 1.2])
        self.outward = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
        self.seats = self.table + random.uniform(0.8, 1.3, (4, 1)) * self.outward + np.array([0, 0, 0.3])

    def array(self, count: int, width: float) -> np.ndarray:
        angles = 2 * np.pi * np.arange(count) / count
        return self.table + width / 2 * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)

    def close(self, count: int) -> np.ndarray:
        return (self.seats - 0.25 * self.outward)[:count]

    def response(self, seat: int, microphones: np.ndarray, reach: float = 0.03) -> np.ndarray:
        absorption, _ = pra.inverse_sabine(self.decay, self.size)
        room = pra.ShoeBox(self.size, fs=RATE, materials=pra.Material(absorption), max_order=20)
        room.add_source(self.seats[seat] + self.random.uniform(-reach, reach, 3) / np.sqrt(3))
        room.add_microphone_array(microphones.T)
        room.compute_rir()
        taps = min(len(own[0]) for own in room.rir)
        return np.stack([own[0][:taps] for own in room.rir], axis=1)


def played(audio: np.ndarray, response: np.ndarray) -> np.ndarray:
    return fftconvolve(audio[:, None], response, axes=0)


def conversation(voices: list[np.ndarray], responses: Responses, seed: int) -> Scene:
    talk = cmfsep.mix_conversation({str(j): voice for j, voice in enumerate(voices)}, RATE, seed=seed)
    length, images = len(talk.mixture), []
    for talker, dry in enumerate(talk.references.values()):
        starts = [0, *[int(turn.start * RATE) for turn in talk.turns if turn.name == str(talker)][1:]]
        image = np.zeros((length, responses(talker, 0).shape[1]))
        for start, stop in zip(starts, [*starts[1:], length], strict=True):
            turn = played(dry[start:stop], responses(talker, start / length))[: length - start]
            image[start : start + len(turn)] += turn
        images.append(image)
    return Scene(np.array(images))


def scenes(pair: Pair, seed: int, measured: list[np.ndarray]) -> dict[str, Callable[[], Scene]]:
    room, training = Room(seed), pair.training()
    voices = [voice[: SPEECH * RATE] for voice in training]
    third = soxr.resample(training[0][-SPEECH * RATE :], RATE, RATE * 1.2)  # slower and deeper
    stereo = room.array(2, 0.17)
    clips = np.array(pair.references()[0])

    def talk(
        seat: Callable[[int, float], int] = lambda j, _: j, *, people=voices, microphones=stereo
    ) -> Scene:
        return conversation(people, lambda j, when: room.response(seat(j, when), microphones), seed)

    def mixed(*gains: list[float]) -> Scene:
        mono = talk(microphones=stereo[:1]).images
        return Scene(mono * np.array(gains)[:, None])

    def one_place() -> Scene:
        response = room.response(0, stereo)
        return conversation(voices, lambda *_: response, seed)

    def bases(count: int = 2) -> dict[str, cmfsep.Bases]:
        return {str(j): cmfsep.train(voice, RATE) for j, voice in enumerate(training[:count])}

    def at_once() -> Scene:
        images = [played(clip, room.response(j, stereo))[: len(clip)] for j, clip in enumerate(clips)]
        return Scene(np.array(images), bases())

    def noisy(decibels: float, places: int) -> Scene:
        voice = played(clips[0], room.response(0, stereo))[: clips.shape[1]]
        # Another talker backwards and several times over is a babble, and no voice.
        babble = [
            sum(np.roll(training[1], -RATE * (3 * k + 17 * place))[: len(voice)][::-1] for k in range(5))
            for place in range(places)
        ]
        noise = sum(played(x, room.response(1 + k, stereo))[: len(voice)] for k, x in enumerate(babble))
        return Scene(np.array([voice, noise * voice.std() / noise.std() / 10 ** (decibels / 20)]), bases(1))

    def band() -> Scene:
        low, high = tune(seed, 80, 8), tune(seed + 1, 260, 5)
        trained = {str(j): cmfsep.train(x[SECONDS * RATE :], RATE) for j, x in enumerate((low, high))}
        return Scene(
            np.array([low, high])[:, : SECONDS * RATE, None] * [[[0.8, 0.6]], [[0.45, 0.9]]], trained
        )

    cases = {
        "Two microphones, 17 cm apart": talk,
        "Two, 2 cm apart": lambda: talk(microphones=room.array(2, 0.02)),
        "Eight, on a ring of 20 cm": lambda: talk(microphones=room.array(8, 0.2)),
        "Three talkers, two microphones": lambda: talk(people=[*voices, third]),
        "One voice in two seats": lambda: talk(people=np.array_split(training[0], 2)),
        "A talker changes seats": lambda: talk(lambda j, when: 2 if j and when > 0.5 else j),
        "The talkers swap seats": lambda: talk(lambda j, when: j ^ (when > 0.5)),
        "Both in one place": one_place,
        "Dual mono": lambda: mixed([1, 1], [1, 1]),
        "A dead channel": lambda: mixed([1, 0], [1, 0]),
        "Antiphase": lambda: mixed([1, -1], [1, -1]),
        "Both at once for 8 s, with bases": at_once,
        "A voice 0 dB above a babble in one place": lambda: noisy(0, 1),
        "A voice 10 dB above babble all around": lambda: noisy(10, 3),
        "Two panned instruments, with bases": band,
    }
    if measured:
        cases["Measured seats"] = lambda: conversation(
            voices, lambda j, _: measured[(seed + j) % len(measured)], seed
        )
    return cases


def tune(seed: int, lowest: float, harmonics: int) -> np.ndarray:
    """Half a minute of plucked notes."""
    random, time = np.random.default_rng(seed), np.arange(RATE // 3) / RATE
    pitches = lowest * 2 ** (random.choice([0, 2, 4, 7, 9, 12, 14, 16, 19], 90) / 12)
    overtones = np.arange(1, 3 * harmonics)[:, None]
    notes = [
        np.sin(2 * np.pi * pitch * overtones * time) * (pitch * overtones < RATE / 2) for pitch in pitches
    ]
    return 0.1 * np.concatenate(
        [(note * np.exp(-time * (4 + overtones) - overtones / harmonics)).sum(axis=0) for note in notes]
    )


def si_sdr(estimate: np.ndarray, reference: np.ndarray) -> float:
    target = reference * np.vdot(estimate, reference) / np.vdot(reference, reference)
    return 10 * np.log10((np.sum(target**2) + 1e-20) / (np.sum((estimate - target) ** 2) + 1e-10))


def gain(found: np.ndarray, truths: np.ndarray, mixture: np.ndarray) -> float:
    """In the best order."""
    table = np.array([[si_sdr(x, truth) - si_sdr(mixture, truth) for x in found] for truth in truths])
    return float(table[linear_sum_assignment(table, maximize=True)].mean())


def separated(scene: Scene, mixture: np.ndarray) -> np.ndarray:
    hint = {"bases": scene.bases} if scene.bases else {"talkers": len(scene.images)}
    return np.array(list(cmfsep.separate(mixture, RATE, **hint).values()))


def ilrma(mixture: np.ndarray) -> np.ndarray:
    """pyroomacoustics' ILRMA, with each output fitted back to every channel: (sources, samples, channels)."""
    frames = {"nperseg": 4096, "noverlap": 3072}
    spectra = stft(mixture, axis=0, **frames)[2].transpose(2, 0, 1)
    np.random.seed(0)  # its only way to be seeded
    outputs = pra.bss.ilrma(spectra / np.abs(spectra).std(), n_iter=30, proj_back=False)
    mixing = np.linalg.pinv(outputs.swapaxes(0, 1)) @ spectra.swapaxes(0, 1)
    return istft(np.einsum("tfj,fjc->jcft", outputs, mixing), **frames)[1].swapaxes(1, 2)[:, : len(mixture)]


def separating(scene: Scene, peer: bool) -> list[float]:
    """All are scored on the first channel, so that they compare."""
    mixture = scene.mixture()
    runs = [lambda: separated(scene, mixture[:, :1]), lambda: separated(scene, mixture)]
    independent = np.linalg.matrix_rank(scene.images.sum(axis=0)) > 1
    if peer and independent and len(scene.images) == 2:
        runs.append(lambda: ilrma(mixture[:, [0, mixture.shape[1] // 2]]))
    figures = np.full((2, 3), np.nan)
    for column, run in enumerate(runs):
        start, found = time.process_time(), run()
        figures[1, column] = 60 * (time.process_time() - start) * RATE / len(mixture)
        figures[0, column] = gain(found[..., 0], scene.images[..., 0], mixture[:, 0])
    return [*figures[0], *figures[1, 1:]]


def debleeding(pair: Pair, seed: int, count: int, drift: float, peer: bool) -> list[float]:
    room, training = Room(seed), pair.training()
    voices = [
        training[j % 2][: SPEECH * RATE] if count == 2 else np.array_split(training[j % 2], 2)[j // 2]
        for j in range(count)
    ]
    scene = conversation(voices, lambda j, _: room.response(j, room.close(count)), seed)
    mixture = scene.mixture()
    tracks, truths, rates = list(mixture.T), list(np.einsum("jsj->js", scene.images)), [RATE] * count
    theirs = np.nan
    if drift:
        rates[1] = 44100
        tracks[1], truths[1] = (
            10 * soxr.resample(x[1][RATE // 3 :], RATE, 44100 * (1 + drift)) for x in (tracks, truths)
        )
    elif peer:
        found = ilrma(mixture)
        theirs = np.mean([gain(found[..., j], [truth], tracks[j]) for j, truth in enumerate(truths)])
    names = [str(j) for j in range(count)]
    clean = cmfsep.debleed(
        dict(zip(names, tracks, strict=True)), dict(zip(names, rates, strict=True)), notify=len
    )
    return [np.mean([gain([clean[name]], [truths[j]], tracks[j]) for j, name in enumerate(names)]), theirs]


def report(title: str, figures: list[list[float]]) -> None:
    print_row(title, *("" if np.isnan(x) else float(x) for x in np.mean(figures, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rooms", type=Path, help="holds a measured response for each seat, for one more case"
    )
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="cases with this in their names"
    )
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="leave ILRMA out")
    options, pairs = parse_pairs(parser)
    files = map(read_audio, sorted(options.rooms.glob("*.wav")) if options.rooms else [])
    measured = [soxr.resample(audio, rate, RATE) for audio, rate in files if audio.shape[1] > 1]

    def wanted(title: str) -> bool:
        return any(word in title for word in options.only)

    print_header("Case", "One channel", "All channels", "ILRMA", "CPU seconds a minute", "ILRMA's")
    for title in filter(wanted, scenes(pairs[0], 0, measured)):
        made = (scenes(pair, seed, measured)[title]() for seed, pair in enumerate(pairs))
        report(title, [separating(scene, options.peer) for scene in made])
    print()
    print_header("Tracks", "debleed", "ILRMA")
    tracks = {
        "Two tracks": (2, 0),
        "Two recorders, 100 ppm and 20 dB apart": (2, 1e-4),
        "Four tracks": (4, 0),
    }
    for title in filter(wanted, tracks):
        report(
            title, [debleeding(pair, seed, *tracks[title], options.peer) for seed, pair in enumerate(pairs)]
        )


if __name__ == "__main__":
    main()
