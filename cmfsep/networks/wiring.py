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
    A layer with more inputs than there are channels takes that many neighbouring steps as one.
    """

    inputs: int
    outputs: int
    frames: int = 0
    steps: int = 0
    stride: int = 1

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
    """steps: of the input. The first layer has a bias for each, which tells it the frequency."""

    steps: int
    layers: tuple[Layer, ...]


VOICE_SIZE = 128  # numbers in the embedding of a voice
SESSION_SIZE = 63  # numbers in the embedding of a talker's seat, microphone or line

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
    # The three networks of the denoiser's mask, which enhancement/networks.py joins.
    "mask": Wiring(
        1,
        (
            Layer(320, 144),
            *(Layer(144, 144, frames=frames) for frames in (1, 2, 4, 9, 20)),
            Layer(144, 240),
        ),
    ),
    "pitch": Wiring(
        20,
        (
            Layer(24, 32, steps=1),
            Layer(32, 32, frames=1),
            Layer(32, 32, steps=1),
            Layer(32, 32, frames=3),
            Layer(32, 32, frames=9),
            Layer(32, 16),
        ),
    ),
    "refiner": Wiring(
        40,
        (
            Layer(28, 32, frames=1),
            Layer(32, 32, steps=1),
            Layer(32, 32, frames=2),
            Layer(32, 32, steps=2),
            Layer(32, 32, frames=5),
            Layer(32, 32, steps=1),
            Layer(32, 8),
        ),
    ),
    # How far samples correct that mask.
    "fusion": Wiring(
        40,
        (
            Layer(28, 32, frames=1),
            Layer(32, 32, steps=1),
            Layer(32, 32, frames=3),
            Layer(32, 32, steps=2),
            Layer(32, 32, frames=8),
            Layer(32, 8),
        ),
    ),
    # The log-odds that two clusters are different people, and that a talker is a sample's owner.
    "verification": Wiring(1, (Layer(14, 16), Layer(16, 1))),
    "matching": Wiring(1, (Layer(8, 6), Layer(6, 1))),
    # The log-odds that a diarization is right, and that one of its turns is.
    "confidence": Wiring(1, (Layer(11, 12), Layer(12, 1))),
    "turn_confidence": Wiring(1, (Layer(11, 12), Layer(12, 1))),
}
