"""Conversations on one microphone, under each hint, beside muting each talker outside their true turns.

Gain is the SI-SDR improvement. Leak is a stem's energy while its talker is silent, against the mixture's
there. The conversations are made of the training audio, which is longer, and bases of the dry test clips.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from corpus import RATE, Pair, audio_files, parse_pairs, print_header, print_row, read, si_sdr
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

import cmfsep
from cmfsep import Turn
from cmfsep.mixing.arrays import MixedConversation

Stems = dict[str, np.ndarray]

MARGIN = 0.3  # seconds around a turn that leak leaves out, for the room to ring in
SLOPPINESS = 0.15  # seconds by which a label's ends are off, at most
LOST_DB = -30  # the SI-SDR of a stem that has lost its talker, or one such would swamp a mean
FEW_SECONDS = 10
WORD_SECONDS = 0.4
REVERBERATION = 0.3  # seconds in which the synthetic room dies away by 60 dB
DIRECT_DB = 6  # its direct sound over the rest


def synthetic_room(seat: int) -> np.ndarray:
    """The direct sound, and from 3 ms after it noise that dies away."""
    time = np.arange(round(REVERBERATION * RATE)) / RATE
    tail = (
        np.random.default_rng(seat).standard_normal(len(time))
        * 1e-3 ** (time / REVERBERATION)
        * (time > 0.003)
    )
    return (time == 0) + tail / np.linalg.norm(tail) * 10 ** (-DIRECT_DB / 20)


def converse(
    folders: Sequence[Path], rooms: Sequence[np.ndarray], last_share: float | None = None
) -> MixedConversation:
    """last_share: of all speech, to cut the last talker's down to."""
    clips = {folder.name: [read(path) for path in audio_files(folder, "train")] for folder in folders}
    if last_share:
        *others, last = clips.values()
        length = sum(len(clip) for own in others for clip in own) * last_share / (1 - last_share)
        last[:] = [np.concatenate(last)[: round(length)]]
    return cmfsep.mix_conversation(clips, RATE, rooms=dict(zip(clips, rooms, strict=False)) or None)


def speaking(talk: MixedConversation, name: str, margin: float = 0) -> np.ndarray:
    active = np.zeros(len(talk.mixture), bool)
    for start, end, who in talk.turns:
        active[max(round((start - margin) * RATE), 0) : round((end + margin) * RATE)] |= who == name
    return active


def interject(talk: MixedConversation) -> tuple[MixedConversation, slice]:
    """Move the second talker's loudest moment into the middle of the first one's longest stretch alone."""
    host, guest = talk.references
    length, voice = round(WORD_SECONDS * RATE), talk.references[guest].copy()
    energy = np.cumsum(np.square(voice, dtype=float))
    source = int(np.argmax(energy[length:] - energy[:-length]))
    alone = speaking(talk, host) & ~speaking(talk, guest, MARGIN)
    runs = np.flatnonzero(np.diff(alone, prepend=False, append=False)).reshape(-1, 2)
    first = (runs[np.diff(runs).argmax()].sum() - length) // 2
    word = voice[source : source + length] * np.hanning(length) ** 0.25
    voice[source : source + length] -= word  # or the recording would hold a clean copy to learn it from
    voice[first : first + length] += word
    references = talk.references | {guest: voice}
    turns = sorted([*talk.turns, Turn(first / RATE, (first + length) / RATE, guest)])
    return MixedConversation(sum(references.values()), references, turns), slice(first, first + length)


@cache
def trained(folder: Path) -> cmfsep.Bases:
    return cmfsep.train([read(path) for path in audio_files(folder, "test-*")], RATE)


def muted(talk: MixedConversation, folders: Sequence[Path]) -> Stems:
    return {name: talk.mixture * speaking(talk, name) for name in talk.references}


def from_bases(talk: MixedConversation, folders: Sequence[Path]) -> Stems:
    return cmfsep.separate(talk.mixture, RATE, {folder.name: trained(folder) for folder in folders})


def rough_labels(talk: MixedConversation) -> list[Turn]:
    random, duration = np.random.default_rng(0), len(talk.mixture) / RATE
    labels = []
    for start, end, name in talk.turns:
        slips = random.uniform(-1, 1, 2) * min(SLOPPINESS, (end - start) / 3)
        labels.append(Turn(max(start + slips[0], 0), min(end + slips[1], duration), name))
    return labels


def from_labels(talk: MixedConversation, folders: Sequence[Path]) -> Stems:
    return cmfsep.separate(talk.mixture, RATE, labels=rough_labels(talk))


def from_few_labels(talk: MixedConversation, folders: Sequence[Path]) -> Stems:
    labels, left = [], dict.fromkeys(talk.references, float(FEW_SECONDS))
    for start, end, name in rough_labels(talk):
        if left[name] > 0:
            labels.append(Turn(start, min(end, start + left[name]), name))
            left[name] -= end - start
    return cmfsep.separate(talk.mixture, RATE, labels=labels)


def from_count(talk: MixedConversation, folders: Sequence[Path], other: bool = False) -> Stems:
    """The stems have no names, so they go to the talkers in the order that fits best."""
    stems = list(cmfsep.separate(talk.mixture, RATE, talkers=len(folders), other=other).values())
    errors = [[np.sum((stem - truth) ** 2) for stem in stems] for truth in talk.references.values()]
    return {name: stems[j] for name, j in zip(talk.references, linear_sum_assignment(errors)[1], strict=True)}


METHODS: dict[str, Callable[[MixedConversation, Sequence[Path]], Stems]] = {
    "Muted outside the true turns": muted,
    "`-b`": from_bases,
    "`--labels`, every turn": from_labels,
    f"`--labels`, {FEW_SECONDS} s each": from_few_labels,
    "`--talkers`": from_count,
}


def gain_and_leak(talk: MixedConversation, stems: Stems, name: str, part: slice) -> tuple[float, float]:
    """The leak is a ratio of energies."""
    stem, truth, silent = stems[name], talk.references[name][part], ~speaking(talk, name, MARGIN)
    score = max(si_sdr(stem[part], truth), LOST_DB) if stem[part].any() else LOST_DB
    gain = score - si_sdr(talk.mixture[part], truth)
    return gain, np.sum(stem[silent] ** 2) / np.sum(talk.mixture[silent] ** 2)


Scene = tuple[
    Sequence[Path], MixedConversation, slice
]  # who talks, the conversation, and the part that is scored
WHOLE = slice(None)


def cases(pairs: list[Pair], rooms: list[np.ndarray]) -> Iterator[tuple[str, list[Scene], slice]]:
    """A title, its scenes, and which of their talkers are scored."""
    twos, last = [pair.folders for pair in pairs], slice(-1, None)
    yield "Two, dry", [(two, converse(two, []), WHOLE) for two in twos], WHOLE
    yield "Two, in a room", [(two, converse(two, rooms), WHOLE) for two in twos], WHOLE
    everyone = list(dict.fromkeys(folder for two in twos for folder in two))
    for count, title in {3: "Three", 4: "Four"}.items():
        groups = list(zip(*[iter(everyone)] * count, strict=False)) if count <= len(rooms) else []
        yield f"{title}, in a room", [(group, converse(group, rooms), WHOLE) for group in groups], WHOLE
    yield (
        "Who has a twentieth of the time",
        [(two, converse(two, rooms, 1 / 20), WHOLE) for two in twos],
        last,
    )
    yield "A word under the other's speech", [(two, *interject(converse(two, rooms))) for two in twos], last


def in_noise(pairs: list[Pair], rooms: list[np.ndarray]) -> None:
    """Two talkers in a room, from their number alone, over a rumbling hiss."""
    print()
    print_header("Gain, dB", "`--talkers 2`", "`--talkers 2 --other`")
    for ratio in (5, 15):
        gains = {False: [], True: []}
        for talk in (converse(pair.folders, rooms) for pair in pairs):
            hiss = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal(len(talk.mixture)))
            noisy = talk.mixture + hiss * talk.mixture.std() / hiss.std() * 10 ** (-ratio / 20)
            talk = talk._replace(mixture=noisy)
            for other, figures in gains.items():
                stems = from_count(talk, list(talk.references), other=other)
                figures += [gain_and_leak(talk, stems, name, WHOLE)[0] for name in stems]
        print_row(f"The talk {ratio} dB above the noise", *map(np.mean, gains.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rooms", type=Path, help="a folder of impulse responses, one a seat; else synthetic"
    )
    options, pairs = parse_pairs(parser)
    files = audio_files(options.rooms, "*") if options.rooms else []
    if len(files) == 1:
        parser.error(f"expected at least two impulse responses in {options.rooms}")
    rooms = [read(path) for path in files] or [synthetic_room(seat) for seat in range(4)]
    print_header("Gain / leak, dB", *METHODS)
    for title, scenes, scored in cases(pairs, rooms):
        if not scenes:
            print_row(title, "needs more talkers or seats", *[""] * (len(METHODS) - 1))
            continue
        cells = []
        for method in METHODS.values():
            figures = []
            for folders, talk, part in scenes:
                stems = method(talk, folders)
                figures += [gain_and_leak(talk, stems, name, part) for name in list(talk.references)[scored]]
            gain, leak = np.mean(figures, axis=0)
            cells.append(f"{gain:z.1f} / {10 * np.log10(leak):.0f}" if leak else f"{gain:z.1f} / none")
        print_row(title, *cells)
    in_noise(pairs, rooms)


if __name__ == "__main__":
    main()
