"""The layers of every fitted network. Both the kernel and PyTorch, which fits them, are built from this.

A network takes (frames, steps, channels), where the steps run along frequency. Each layer is a convolution
over frames and steps, with zeros beyond the ends. All but the last are rectified, and a rectified layer is
added to its input where the two have one shape.
"""

from itertools import product
from typing import NamedTuple


class Layer(NamedTuple):
    """frames, steps: the distance from the middle tap to the taps on either side, or zero if there are none.

    stride: every so many steps give an output.
    skip: the number of an earlier layer whose output is added to this one's, as in a U-Net.
    A layer with more inputs than there are channels takes neighbouring steps as one, and one with fewer
    takes each step as several.
    """

    inputs: int
    outputs: int
    frames: int = 0
    steps: int = 0
    stride: int = 1
    skip: int | None = None

    @property
    def taps(self) -> list[tuple[int, int]]:
        """The offset of each in frames and in steps, from the earliest frame to the latest."""
        across_time = [-self.frames, 0, self.frames] if self.frames else [0]
        across_frequency = [-self.steps, 0, self.steps] if self.steps else [0]
        return list(product(across_time, across_frequency))

    @property
    def keeps_shape(self) -> bool:
        return self.inputs == self.outputs and self.stride == 1


class Wiring(NamedTuple):
    """steps: of the input. The first layer has a bias for each, which tells it the frequency.

    largest: where the kernel's fixed point saturates. It is at least twice the activations that speech gives.
    """

    steps: int
    layers: tuple[Layer, ...]
    largest: int = 32


# The embedding of a voice has so many numbers, and that of a talker's seat, microphone or line the next.
VOICE_SIZE = 128
SESSION_SIZE = 63

WIRING = {
    # The probability of no voice, one, or more. It hears 2.3 s on either side of a frame.
    "speech": Wiring(
        16,
        (
            Layer(9, 32, frames=1, steps=1),
            Layer(32, 32, frames=1, steps=1, stride=2),
            Layer(32, 32, frames=1, steps=1),
            Layer(256, 96),
            Layer(96, 96, frames=1),
            Layer(96, 96, frames=3),
            Layer(96, 96, frames=9),
            Layer(96, 96, frames=18),
            Layer(96, 96, frames=36),
            Layer(96, 96, frames=2),
            Layer(96, 3),
        ),
    ),
    # Each frame's two embeddings, and the log-odds that it says something of its talker.
    "speakers": Wiring(
        32,
        (
            Layer(4, 32, frames=1, steps=1),
            Layer(32, 48, frames=1, steps=1, stride=2),
            Layer(48, 48, frames=1, steps=1),
            Layer(48, 64, frames=1, steps=1, stride=2),
            Layer(64, 64, frames=1, steps=1),
            Layer(512, 256),
            Layer(256, 256, frames=2),
            Layer(256, 512),
            Layer(512, VOICE_SIZE + SESSION_SIZE + 1),
        ),
    ),
    # From a segment's mean spectrum to its colour.
    "colour": Wiring(1, (Layer(64, 40),)),
    # For each band, the log-odds that it is speech, and that its speech is direct and not the room's echo.
    # It narrows from 48 steps to one, which hears the whole spectrum for 0.8 s either way, and widens again.
    "denoiser": Wiring(
        48,
        (
            Layer(24, 32, frames=1),
            Layer(32, 32, steps=1),
            Layer(64, 48),
            Layer(48, 48, frames=1, steps=1),
            Layer(96, 64),
            Layer(64, 64, frames=2, steps=1),
            Layer(768, 160),
            *(Layer(160, 160, frames=frames) for frames in (1, 3, 9, 27)),
            Layer(160, 768, skip=5),
            Layer(64, 64, frames=5),
            Layer(64, 96, skip=3),
            Layer(48, 48, frames=3),
            Layer(48, 64, skip=1),
            Layer(32, 32, frames=1, steps=1),
            Layer(32, 8),
        ),
        largest=512,
    ),
    # For each band and each of two stems, the complex share of it that belongs in the other.
    "corrector": Wiring(
        72,
        (
            Layer(32, 32, frames=1, steps=1),
            Layer(32, 32, frames=1, steps=1),
            Layer(128, 64),
            Layer(64, 64, frames=2, steps=1),
            Layer(1152, 96),
            *(Layer(96, 96, frames=frames) for frames in (1, 4, 12)),
            Layer(96, 1152, skip=3),
            Layer(64, 64, frames=4),
            Layer(64, 128, skip=1),
            Layer(32, 32, frames=2, steps=2),
            Layer(32, 32, frames=1, steps=1),
            Layer(32, 8),
        ),
        largest=512,
    ),
    # The log-odds that a stem of a stream holds its own talker. It hears the last 8 s.
    "presence": Wiring(
        1,
        (Layer(4, 16, frames=1), *(Layer(16, 16, frames=2**n) for n in range(1, 9)), Layer(16, 1)),
        largest=64,
    ),
    # How far samples correct the denoiser's log-odds of speech.
    "fusion": Wiring(
        48,
        (
            Layer(32, 32, frames=1),
            Layer(32, 32, steps=1),
            Layer(32, 32, frames=3),
            Layer(32, 32, steps=3),
            Layer(32, 32, frames=9),
            Layer(32, 8),
        ),
        largest=128,
    ),
    # The log-odds that two clusters are different people, and that a talker is a sample's owner.
    "verification": Wiring(1, (Layer(17, 16), Layer(16, 1))),
    "matching": Wiring(1, (Layer(8, 6), Layer(6, 1))),
    # The log-odds that a diarization is right, that one of its turns is, and that nobody else speaks in it.
    "confidence": Wiring(1, (Layer(13, 10), Layer(10, 1))),
    "turn_confidence": Wiring(1, (Layer(13, 12), Layer(12, 1))),
    "alone_confidence": Wiring(1, (Layer(13, 12), Layer(12, 1))),
}
