"""A source as microphones hear it in a room: convolved with the room's impulse response."""

from collections.abc import Iterator

import numpy as np

from cmfsep.audio.recording import MAX_AMPLITUDE, Block, Recording, block_length
from cmfsep.errors import CmfsepError
from cmfsep.mixing.streams import common_channels, length_at, read_at

MAX_RESPONSE = 1 << 22  # This counts the samples of all channels, and allows 44 s of stereo at 48 kHz.


class InRoom:
    """A Recording at `rate`, longer than the source by the room's tail, with a channel for each microphone.

    delay: the samples that the direct sound takes to reach the microphone where it is loudest.
    """

    def __init__(self, source: Recording, response: Recording, rate: int) -> None:
        taps = length_at(response, rate)
        if taps * response.channels > MAX_RESPONSE:
            raise CmfsepError(
                f"{response.name}: has {taps * response.channels} samples; "
                f"expected a room's impulse response of at most {MAX_RESPONSE}"
            )
        self.name, self.rate, self.channels = source.name, rate, common_channels([source, response])
        self.length = length_at(source, rate) + taps - 1
        self._source = source
        # A response's gain is the sum of its samples, which resampling changes by the ratio of the rates.
        self._response = read_at(response, rate).take(taps) * np.float64(response.rate / rate)
        if not self._response.any():
            raise CmfsepError(f"{response.name}: is silent; expected a room's impulse response")
        self.delay = int(np.abs(self._response).max(axis=1).argmax())

    def blocks(self) -> Iterator[Block]:
        """Convolve by overlap-add, a block at a time, so that memory stays flat."""
        taps = len(self._response)
        size = 1 << max(2 * taps, block_length(self.channels) // 8).bit_length()
        step, gains = size - taps + 1, np.fft.rfft(self._response, size, axis=0)
        tail = np.zeros((taps - 1, self.channels))
        for dry in read_at(self._source, self.rate).blocks(self.length, step):
            wet = np.fft.irfft(np.fft.rfft(dry.astype(np.float64), size, axis=0) * gains, size, axis=0)
            wet[: taps - 1] += tail
            if np.abs(wet).max() > MAX_AMPLITUDE:
                raise CmfsepError(f"{self.name}: passes {MAX_AMPLITUDE:g} in its room; turn either down")
            tail = wet[step:]
            yield wet[: len(dry)].astype(np.float32)
