"""Sum recordings at an exact target-to-masker ratio (TMR), without clipping."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cmfsep.arguments import check_choice, check_number
from cmfsep.audio.recording import Recording, block_length
from cmfsep.errors import CmfsepError
from cmfsep.mixing.rooms import InRoom
from cmfsep.mixing.streams import common_channels, length_at, read_at
from cmfsep.progress import Progress, no_progress

Length = Literal["target", "shortest", "longest"]
Blocks = Iterator[NDArray[np.float64]]  # Each block is (inputs, samples, channels).

MAX_TMR_DB = 120  # A float32 mixture has 144 dB of precision, so a much fainter source would be lost in it.
CEILING = 0.99  # A mixture that would clip is turned down to this share of full scale.


class Mixer:
    """Mixes recordings, the target first, in flat memory.

    `tmr` is the energy of the target over that of the maskers' sum, in dB, over the whole mixture. The
    maskers keep their levels relative to each other. The target keeps its own level, unless the mixture
    or a reference would pass full scale; then all are turned down alike.

    The mixture has the target's rate, and the most channels of any input: a mono input goes to every
    channel. Inputs start together, and are cut or padded with silence to the length of the target, of the
    shortest or of the longest.

    rooms: an impulse response for each input. All of the above is then of the inputs as heard through them.
    """

    def __init__(
        self,
        inputs: Sequence[Recording],
        *,
        tmr: float = 0.0,
        length: Length = "target",
        rooms: Sequence[Recording] = (),
    ) -> None:
        check_choice("length", length, Length)
        check_number("tmr", tmr, -MAX_TMR_DB, MAX_TMR_DB)
        if len(inputs) < 2:
            raise CmfsepError("there is nothing to mix; expected a target and at least one masker")
        self.rate, self._tmr = inputs[0].rate, float(tmr)
        self._in_rooms = (
            [InRoom(*pair, self.rate) for pair in zip(inputs, rooms, strict=True)] if rooms else []
        )
        self._inputs: Sequence[Recording] = self._in_rooms or inputs
        self.channels = common_channels([*inputs, *rooms])
        lengths = [length_at(recording, self.rate) for recording in self._inputs]
        self.length = {"target": lengths[0], "shortest": min(lengths), "longest": max(lengths)}[length]

    def stream(self, progress: Progress = no_progress) -> Iterator[NDArray[np.float32]]:
        """Yield the references as (inputs, samples, channels). Their sum is the mixture."""
        gains = self._balance(self._aligned(0, progress)) * 10 ** (-self._tmr / 20)
        gains = np.array([1, *gains])[:, None, None]
        peak = 0.0
        for block in self._aligned(1, progress):
            scaled = gains * block
            peak = max(peak, np.abs(scaled).max(), np.abs(scaled.sum(axis=0)).max())
        if peak > 1 - 1e-5:  # The margin keeps rounding to float32 from carrying the sum past full scale.
            gains *= CEILING / peak
        for block in self._aligned(2, progress):
            yield (gains * block).astype(np.float32)

    def _balance(self, blocks: Blocks) -> NDArray[np.float64]:
        """Each masker's gain for a TMR of 0 dB."""
        energies, masking = self._energies(blocks)
        if masking < 1e-6 * energies[1:].sum():
            names = ", ".join(recording.name for recording in self._inputs[1:])
            raise CmfsepError(f"{names}: cancel each other out; expected sound, to set a ratio by")
        return np.full(len(energies) - 1, np.sqrt(energies[0] / masking))

    def _energies(self, blocks: Blocks) -> tuple[NDArray[np.float64], float]:
        """The energy of each input, and that of the maskers' sum."""
        energies, masking = np.zeros(len(self._inputs)), 0.0
        for block in blocks:
            energies += np.square(block).sum(axis=(1, 2))
            masking += np.square(block[1:].sum(axis=0)).sum()
        for recording, energy in zip(self._inputs, energies, strict=True):
            if not energy:
                cut = recording.length * self.rate > self.length * recording.rate
                where = " in the part that is mixed" if cut else ""
                raise CmfsepError(f"{recording.name}: is silent{where}; expected sound, to set a ratio by")
        return energies, masking

    def _aligned(self, passes_done: int, progress: Progress) -> Blocks:
        """Read all inputs in step. Mixing takes three such passes: for the gains, the peak and the output."""
        step = max(1024, block_length(self.channels) // len(self._inputs))
        readers = [read_at(recording, self.rate) for recording in self._inputs]
        for start in range(0, self.length, step):
            block = np.empty((len(readers), min(step, self.length - start), self.channels))
            for row, reader in zip(block, readers, strict=True):
                row[:] = reader.take(len(row))
            yield block
            progress((passes_done + min(1, (start + step) / self.length)) / 3)
