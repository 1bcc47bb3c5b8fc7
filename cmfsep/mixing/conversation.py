"""Lay talkers' clips out as a conversation, and keep its true turns."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from cmfsep.arguments import check_number, check_whole
from cmfsep.audio.recording import Block, Recording, block_length
from cmfsep.errors import CmfsepError
from cmfsep.mixing.cutting import cut
from cmfsep.mixing.mixer import Blocks, Mixer
from cmfsep.mixing.streams import common_channels, length_at, read_at
from cmfsep.mixing.timing import Placed, arrange
from cmfsep.turns import Turn


class ConversationMixer(Mixer):
    """Mixes talkers who take turns. Each talker's clips are heard whole, once and in order.

    overlap: the time in which two or more speak, as a share of the time in which anyone does.
    tmr: the first talker's power while speaking over that of each other talker, in dB.
    """

    def __init__(
        self,
        talkers: Mapping[str, Sequence[Recording]],
        *,
        overlap: float | None = None,
        seed: int = 0,
        tmr: float = 0.0,
        rooms: Sequence[Recording] = (),
    ) -> None:
        if overlap is not None:
            check_number("overlap", overlap, 0, 1)
        check_whole("seed", seed, 0)
        if len(talkers) < 2:
            raise CmfsepError(f"a conversation needs at least two talkers, and has {len(talkers)}")
        names, clips = list(talkers), list(talkers.values())
        rate, random = clips[0][0].rate, np.random.default_rng(int(seed))
        utterances = [[utterance for clip in own for utterance in cut(clip, rate, random)] for own in clips]
        placed = arrange(utterances, rate, overlap, random)
        tracks = [
            _Track(own, [turn for turn in placed if turn.talker == talker], rate)
            for talker, own in enumerate(clips)
        ]
        super().__init__(tracks, tmr=tmr, length="longest", rooms=rooms)
        self._speech_samples = np.zeros(len(names))
        self.turns: list[Turn] = []
        for turn in placed:
            start, stop = turn.speech
            self._speech_samples[turn.talker] += stop - start
            delay = self._in_rooms[turn.talker].delay if rooms else 0
            self.turns.append(Turn((start + delay) / rate, (stop + delay) / rate, names[turn.talker]))
        self.turns.sort()

    def _balance(self, blocks: Blocks) -> NDArray[np.float64]:
        """Equalise power while speaking. Equal energy would make a talker who says little too loud."""
        energies, _ = self._energies(blocks)
        powers = energies / self._speech_samples
        gains: NDArray[np.float64] = np.sqrt(powers[0] / powers[1:])
        return gains


class _Track:
    """One talker's side of the conversation, as a Recording: their utterances, with silence between."""

    def __init__(self, clips: Sequence[Recording], turns: Sequence[Placed], rate: int) -> None:
        self._clips, self._turns = clips, turns
        self.name, self.rate, self.channels = clips[0].name, rate, common_channels(clips)
        self.length = turns[-1].first + turns[-1].utterance.length

    def blocks(self) -> Iterator[Block]:
        turns, position, step = iter(self._turns), 0, block_length(self.channels)
        for clip in self._clips:
            reader, left = read_at(clip, self.rate), length_at(clip, self.rate)
            while left:
                _, utterance, first = next(turns)
                for start in range(position, first, step):
                    yield np.zeros((min(step, first - start), self.channels), np.float32)
                for block in reader.blocks(utterance.length, step):
                    yield np.broadcast_to(block, (len(block), self.channels))
                position, left = first + utterance.length, left - utterance.length
