"""A level mix: every talker equally loud, the whole at a target, and its true peaks under a ceiling.

The background keeps one gain throughout, that of the loudest talker. So it neither pumps nor rises in the
pauses of a quiet one.
"""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_number, check_type
from cmfsep.arrays import Real
from cmfsep.audio.recording import ArrayRecording, check_spectrum_rate
from cmfsep.dsp.smoothing import blur, by_sample
from cmfsep.errors import CmfsepError
from cmfsep.finishing import limiter
from cmfsep.finishing.loudness import HOP_SECONDS, Powers, block_powers, gated_power, hop_length, power_of
from cmfsep.finishing.spool import ArrayStems, Stems, block_spans
from cmfsep.settings import LOUDEST_LUFS, LUFS, QUIETEST_LUFS
from cmfsep.stems import OTHER
from cmfsep.system.processors import count_cores
from cmfsep.system.threads import Threads

CEILING_DB = -1.3  # Meters differ a little, and the true peak must read under -1 on all.
LOSSY_CEILING_DB = -2.0  # A lossy codec adds to the peaks.
LEAK_SHARE = 0.01  # A stem with less of a block's power than this holds only another's leak there.
FAINTEST_TALKER = 1e-3  # A stem with less of the loudest talker's power holds nobody, and is left alone.
SPEAKING_SHARE = 0.01  # Only blocks above this share of a talker's usual power show how they drift.
DRIFT_SECONDS = 16.0  # A talker's level is averaged over this much of their own speech on either side.
MOST_DRIFT_DB = 12.0
CLOSE_ENOUGH_DB = 0.2  # A mix this near the target is not corrected again.
MOST_TRIES = 6  # The gain is corrected so often at most, for what the limiter takes.
NOTABLE_DB = 0.5  # A user is told if the mix stays this far under the target.
BLOCKS_AT_ONCE = 2  # No more are mixed side by side, so that memory is the same on any number of cores.


class _Piece(NamedTuple):
    """stems: (stems, samples, channels), from the sample `first` on. own: its samples less the margins."""

    stems: Real
    first: int
    own: slice


@dataclass(frozen=True)
class Mix:
    """gains: (stems, hops), at the middle of each hop of the loudness meter. ceiling: an amplitude.

    note: what a user should be told of it.
    """

    stems: Stems
    gains: Powers
    ceiling: float
    threads: Threads
    note: str | None = None

    def spans(self) -> Iterator[tuple[int, int]]:
        """The start and stop of each of its blocks."""
        return block_spans(self.stems, hop_length(self.stems.rate))

    def blocks(self) -> Iterator[Real]:
        """Each is (samples, channels). The limiter takes most of the time, so threads share the blocks."""
        return self.threads.stream(self._mixed, map(self._with_margins, self.spans()), BLOCKS_AT_ONCE)

    def _with_margins(self, span: tuple[int, int]) -> _Piece:
        start, stop = span
        cell = limiter.cell_length(self.stems.rate)
        first = max(start // cell - limiter.MARGIN_CELLS, 0) * cell
        last = min(stop + limiter.MARGIN_CELLS * cell, self.stems.length)
        return _Piece(self.stems.read(first, last), first, slice(start - first, stop - first))

    def _mixed(self, piece: _Piece) -> Real:
        rate, last = self.stems.rate, piece.first + piece.stems.shape[1]
        mixed = np.zeros(piece.stems.shape[1:], np.float32)
        for stem, gains in zip(piece.stems, self.gains, strict=True):
            mixed += by_sample(gains, hop_length(rate), piece.first, last)[:, None] * stem
        return limiter.limited(mixed, rate, self.ceiling)[piece.own]


def level_mix(
    stems: Stems,
    talkers: Collection[int],
    target: float,
    turned_down: Sequence[float],
    threads: Threads,
    *,
    lossy: bool = False,
) -> Mix:
    """talkers: which of the stems are. target: in LUFS. turned_down: a gain on each stem, after levelling."""
    spans = block_spans(stems, hop_length(stems.rate))
    powers = block_powers((stems.read(*span) for span in spans), stems.rate)
    gains = _equal_gains(powers, talkers) * np.array(turned_down)[:, None]
    mix = Mix(stems, gains, 10 ** ((LOSSY_CEILING_DB if lossy else CEILING_DB) / 20), threads)
    # The first guess adds the stems' powers. The mix itself is measured after that, with its limiter.
    power = gated_power((gains**2 * powers).sum(axis=0))
    if not power:
        return mix
    for _ in range(MOST_TRIES):
        mix = replace(mix, gains=mix.gains * np.sqrt(power_of(target) / power))
        power = gated_power(block_powers((block[None] for block in mix.blocks()), stems.rate)[0])
        if not power or abs(10 * np.log10(power / power_of(target))) < CLOSE_ENOUGH_DB:
            return mix
    short_db = 10 * np.log10(power_of(target) / power)
    if short_db < NOTABLE_DB:
        return mix
    note = f"reaches only {target - short_db:.1f} LUFS, as its peaks must stay under -1 dB; ask for less"
    return replace(mix, note=note)


def _equal_gains(powers: Powers, talkers: Collection[int]) -> Powers:
    """(stems, hops): those that bring each talker to the loudest one, and are one for everything else."""
    own = np.where(powers > LEAK_SHARE * powers.sum(axis=0), powers, 0)
    usual = {talker: gated_power(own[talker]) for talker in talkers}
    loudest, gains = max(usual.values(), default=0), np.ones_like(powers)
    for talker in talkers:
        if usual[talker] > FAINTEST_TALKER * loudest:
            steadying = _against_drift(own[talker], usual[talker])
            gains[talker] = steadying * np.sqrt(loudest / gated_power(steadying**2 * own[talker]))
    return gains


def _against_drift(powers: Powers, usual: float) -> Powers:
    """One talker's gain in each hop. Only their own speech moves it, so a pause changes nothing."""
    speaking = np.flatnonzero(powers > SPEAKING_SHARE * usual)
    # Amplitudes are averaged and not powers, or one shout would turn the sentences around it down.
    amplitudes = np.sqrt(powers[speaking])
    drift = blur(amplitudes.astype(np.float32), DRIFT_SECONDS / HOP_SECONDS) / amplitudes.mean()
    most = 10 ** (MOST_DRIFT_DB / 20)
    return np.asarray(np.interp(np.arange(len(powers)), speaking, 1 / drift.clip(1 / most, most)))


def level(
    stems: Mapping[str, ArrayLike],
    rate: int,
    target: float = LUFS,
    *,
    background: Collection[str] = (OTHER,),
    turn_down: Mapping[str, float] | None = None,
) -> Real:
    """Mix stems of one shape so that all talkers are equally loud, with true peaks under -1 dB.

    target: the mix's loudness in LUFS. background: the stems that are no talker's.
    turn_down: the dB by which each of these stems is then quieter.
    """
    check_type("stems", stems, Mapping, "a dict of arrays by name")
    check_number("target", target, QUIETEST_LUFS, LOUDEST_LUFS)
    check_type("turn_down", turn_down or {}, Mapping, "a dict of decibels by name")
    if isinstance(background, str) or not isinstance(background, Collection):
        raise CmfsepError(f"background is {background!r}; expected a list of names")
    for name, decibels in (turn_down or {}).items():
        check_number(f"turn_down[{name!r}]", decibels, 0)
        if name not in stems:
            raise CmfsepError(f"turn_down names {name!r}; expected one of {list(stems)}")
    shapes = {np.shape(stem) for stem in stems.values()}
    if len(shapes) != 1:
        raise CmfsepError(
            f"the stems have the shapes {sorted(shapes)}; expected one stem or more, of one shape"
        )
    recordings = [ArrayRecording(stem, rate, str(name)) for name, stem in stems.items()]
    check_spectrum_rate("the stems", rate)
    mix = level_mix(
        ArrayStems(np.stack([each.samples for each in recordings], dtype=np.float32), recordings[0].rate),
        [n for n, name in enumerate(stems) if name not in background],
        target,
        turned_down_gains(list(stems), turn_down or {}),
        Threads(count_cores()),
    )
    if mix.note:
        logging.getLogger("cmfsep").warning("the mix %s", mix.note)
    return np.concatenate(list(mix.blocks())).reshape(shapes.pop())


def turned_down_gains(names: Sequence[str], decibels: Mapping[str, float]) -> list[float]:
    return [10 ** (-decibels.get(name, 0) / 20) for name in names]
