"""Mixing from Python, on arrays that share one rate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_type, check_whole
from cmfsep.audio.recording import MAX_RATE, ArrayRecording, Block
from cmfsep.errors import CmfsepError
from cmfsep.mixing.conversation import ConversationMixer
from cmfsep.mixing.mixer import Length, Mixer
from cmfsep.turns import Turn


class MixedConversation(NamedTuple):
    mixture: Block
    references: dict[str, Block]  # Each talker is as they sound in the mixture, so these sum to it.
    turns: list[Turn]  # These are in order of their starts.


def mix(
    target: ArrayLike,
    *maskers: ArrayLike,
    tmr: float = 0.0,
    length: Length = "target",
    rooms: Sequence[ArrayLike] | None = None,
) -> tuple[Block, list[Block]]:
    """Return the mixture and the references, which are the inputs as they are in it, target first.

    tmr: the energy of the target over that of the maskers' sum, in dB.
    length: cut or pad all to that of the "target", the "shortest" or the "longest".
    rooms: an impulse response for each input, of shape (samples,) or (samples, microphones).

    If every array has the shape (samples,), so have the results.
    """
    audio = [target, *maskers]
    any_rate = 1  # The arrays share a rate, so nothing is resampled and its value does not matter.
    names = ["the target", *(f"masker {number}" for number in range(1, len(audio)))]
    inputs = [ArrayRecording(one, any_rate, name) for one, name in zip(audio, names, strict=True)]
    if rooms is not None and not (isinstance(rooms, Sequence) and len(rooms) == len(audio)):
        raise CmfsepError(f"rooms is not a list of {len(audio)}; expected an impulse response for each input")
    responses = [ArrayRecording(room, any_rate, f"room {n}") for n, room in enumerate(rooms or [], 1)]
    references = _run(Mixer(inputs, tmr=tmr, length=length, rooms=responses), [*audio, *(rooms or [])])
    return references.sum(axis=0), list(references)


def mix_conversation(
    talkers: Mapping[str, ArrayLike | Sequence[ArrayLike]],
    rate: int,
    *,
    overlap: float | None = None,
    seed: int = 0,
    tmr: float = 0.0,
    rooms: Mapping[str, ArrayLike] | None = None,
) -> MixedConversation:
    """Cut each talker's speech into turns at its pauses, and lay the turns out as a conversation.

    talkers: by name, an array of speech or a list of arrays. Every sample is heard once, in order.
    overlap: the time in which two or more speak, as a share of the time in which anyone does. By default
        0.2, or half of what the speech allows if that is less.
    seed: each gives other cuts, order and timing.
    tmr: the first talker's power while speaking over that of each other talker, in dB.
    rooms: by name, each talker's impulse response, of shape (samples,) or (samples, microphones).
    """
    check_type("talkers", talkers, Mapping, "a dict of audio by name")
    check_whole("rate", rate, 1, MAX_RATE)
    for name in talkers:
        check_type("a talker's name", name, str, "text")
    if rooms is not None and not (isinstance(rooms, Mapping) and rooms.keys() == talkers.keys()):
        raise CmfsepError(
            "rooms does not name the talkers; expected a dict with an impulse response for each"
        )
    clips = {name: _clips(audio) for name, audio in talkers.items()}
    responses = {name: rooms[name] for name in talkers} if rooms else {}
    mixer = ConversationMixer(
        {name: [ArrayRecording(clip, rate, name) for clip in own] for name, own in clips.items()},
        overlap=overlap,
        seed=seed,
        tmr=tmr,
        rooms=[ArrayRecording(room, rate, f"the room of {name}") for name, room in responses.items()],
    )
    references = _run(mixer, [*(clip for own in clips.values() for clip in own), *responses.values()])
    return MixedConversation(references.sum(axis=0), dict(zip(talkers, references, strict=True)), mixer.turns)


def _clips(audio: ArrayLike | Sequence[ArrayLike]) -> list[ArrayLike]:
    """A list of arrays is several clips. Anything else, such as a list of numbers, is one."""
    if isinstance(audio, list | tuple) and audio and all(isinstance(clip, np.ndarray) for clip in audio):
        return list(audio)
    return [audio]  # type: ignore[list-item]


def _run(mixer: Mixer, given: list[ArrayLike]) -> Block:
    references = np.concatenate(list(mixer.stream()), axis=1)
    return references[..., 0] if all(np.ndim(audio) == 1 for audio in given) else references
