"""Mix a target with maskers at an exact target-to-masker ratio (TMR)."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cmfsep.errors import CmfsepError
from cmfsep.recording import ArrayRecording, Block, Progress, Recording, block_length, no_progress
from cmfsep.settings import check_choice

Length = Literal["target", "shortest", "longest"]

MAX_TMR = 120  # dB; a float32 mixture has no room for a source much fainter than this
CEILING = 0.99  # the peak that a mixture is turned down to if it would clip


def mix(
    target: ArrayLike, *maskers: ArrayLike, tmr: float = 0.0, length: Length = "target"
) -> tuple[Block, list[Block]]:
    """Return the mixture and the references, which are the inputs as they are in it, target first.

    The inputs share one rate. See Mixer for levels, channels and lengths. If every input has the shape
    (samples,), so have the results.
    """
    inputs = [target, *maskers]
    names = ["the target", *(f"masker {number}" for number in range(1, len(inputs)))]
    any_rate = 1
    recordings = [ArrayRecording(audio, any_rate, name) for audio, name in zip(inputs, names, strict=True)]
    references = np.concatenate(list(Mixer(recordings, tmr=tmr, length=length).stream()), axis=1)
    if all(np.ndim(audio) == 1 for audio in inputs):
        references = references[..., 0]
    return references.sum(axis=0), list(references)


class Mixer:
    """Mixes recordings, the target first, in flat memory.

    `tmr` is the energy of the target over that of the maskers' sum, in dB, over the whole mixture. The
    maskers keep their levels relative to each other. The target keeps its own level, unless the mixture
    or a reference would pass full scale; then all are turned down alike.

    The mixture has the target's rate, and the most channels of any input: a mono input goes to every
    channel. Inputs start together, and are cut or padded with silence to the length of the target, of the
    shortest or of the longest.
    """

    def __init__(self, inputs: Sequence[Recording], *, tmr: float = 0.0, length: Length = "target") -> None:
        check_choice("length", length, Length)
        if len(inputs) < 2:
            raise CmfsepError("there is nothing to mix; expected a target and at least one masker")
        if not abs(tmr) <= MAX_TMR:
            raise CmfsepError(f"the TMR is {tmr:g} dB; expected -{MAX_TMR} to {MAX_TMR}")
        widest = max(inputs, key=lambda recording: recording.channels)
        for recording in inputs:
            if recording.channels not in (1, widest.channels):
                raise CmfsepError(
                    f"{recording.name}: has {recording.channels} channels; "
                    f"expected 1, or {widest.channels} as {widest.name} has"
                )
        self._inputs, self._tmr = inputs, tmr
        self.rate, self.channels = inputs[0].rate, widest.channels
        lengths = [max(1, round(recording.length * self.rate / recording.rate)) for recording in inputs]
        self.length = {"target": lengths[0], "shortest": min(lengths), "longest": max(lengths)}[length]

    def stream(self, progress: Progress = no_progress) -> Iterator[NDArray[np.float32]]:
        """Yield the references as (inputs, samples, channels). Their sum is the mixture."""
        gains = self._balance(self._aligned(0, progress))
        peak = max(
            max(np.abs(scaled).max(), np.abs(scaled.sum(axis=0)).max())
            for scaled in (gains * block for block in self._aligned(1, progress))
        )
        if peak > 1 - 1e-5:  # or rounding to float32 could carry the sum over
            gains *= CEILING / peak
        for block in self._aligned(2, progress):
            yield (gains * block).astype(np.float32)

    def _balance(self, blocks: Iterator[NDArray[np.float64]]) -> NDArray[np.float64]:
        """The gains that give the TMR, of shape (inputs, 1, 1)."""
        energies, masking = np.zeros(len(self._inputs)), 0.0
        for block in blocks:
            energies += np.square(block).sum(axis=(1, 2))
            masking += np.square(block[1:].sum(axis=0)).sum()
        for recording, energy in zip(self._inputs, energies, strict=True):
            if not energy:
                cut = recording.length * self.rate > self.length * recording.rate
                where = " in the part that is mixed" if cut else ""
                raise CmfsepError(f"{recording.name}: is silent{where}; expected sound, to set a ratio by")
        if masking < 1e-6 * energies[1:].sum():
            names = ", ".join(recording.name for recording in self._inputs[1:])
            raise CmfsepError(f"{names}: cancel each other out; expected sound, to set a ratio by")
        gains = np.full((len(energies), 1, 1), np.sqrt(energies[0] / masking) * 10 ** (-self._tmr / 20))
        gains[0] = 1
        return gains

    def _aligned(self, passes_done: int, progress: Progress) -> Iterator[NDArray[np.float64]]:
        """One of three passes over all inputs side by side, as (inputs, samples, channels)."""
        step = max(1024, block_length(self.channels) // len(self._inputs))
        streams = [_regroup(_at_rate(recording, self.rate), step, self.length) for recording in self._inputs]
        for start, parts in zip(range(0, self.length, step), zip(*streams, strict=True), strict=True):
            block = np.empty((len(parts), len(parts[0]), self.channels))
            for row, part in zip(block, parts, strict=True):
                row[:] = part
            yield block
            progress((passes_done + min(1, (start + step) / self.length)) / 3)


def _at_rate(recording: Recording, rate: int) -> Iterator[Block]:
    if recording.rate == rate:
        yield from recording.blocks()
        return
    import soxr

    resampler = soxr.ResampleStream(recording.rate, rate, recording.channels, dtype="float32")
    step = max(1, block_length(recording.channels) * recording.rate // rate)  # bounds what comes out
    for block in recording.blocks():
        for start in range(0, len(block), step):
            yield resampler.resample_chunk(np.ascontiguousarray(block[start : start + step]))
    yield resampler.resample_chunk(np.zeros((0, recording.channels), np.float32), last=True)


def _regroup(blocks: Iterator[Block], step: int, length: int) -> Iterator[Block]:
    """Exactly `length` samples in blocks of `step`, with silence once the audio runs out."""
    held = next(blocks)
    padded = chain(blocks, repeat(np.zeros((step, held.shape[1]), np.float32)))
    for start in range(0, length, step):
        count = min(step, length - start)
        while len(held) < count:
            held = np.concatenate([held, next(padded)])
        yield held[:count]
        held = held[count:]
