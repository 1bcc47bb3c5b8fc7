"""Loudness by ITU-R BS.1770: K-weighted power in blocks of 400 ms, of which the pauses are gated out.

All channels count alike, as the front ones do in the standard.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.dsp.smoothing import nearby

Powers = NDArray[np.float64]

HOP_SECONDS = 0.1  # One block starts so long after another.
BLOCK_HOPS = 4
OFFSET_DB = -0.691  # With it, a sine at 1 kHz has the loudness of its power.
RELATIVE_GATE = 0.1  # Blocks under this share of the mean power, which is 10 LU, are pauses.
# The standard's absolute gate is 70 dB under full scale. Here it is under the loudest block, so that a
# faint recording can be measured before it is turned up.
ABSOLUTE_GATE = 1e-7

# These analogue filters give the standard's coefficients at 48 kHz (De Man, 2018).
SHELF_HZ = 1681.974
SHELF_DB = 3.99984
SHELF_Q = 0.707175
HIGH_PASS_HZ = 38.1355
HIGH_PASS_Q = 0.500327


def hop_length(rate: int) -> int:
    return max(round(HOP_SECONDS * rate), 1)


def k_weighting(rate: int) -> NDArray[np.float64]:
    """Second-order sections, each b0 to a2. A rate too low to hold the shelf has only the high-pass."""

    def poles(hz: float, q: float) -> tuple[float, list[float]]:
        k = np.tan(np.pi * hz / rate)
        return k, [1 + k / q + k * k, 2 * (k * k - 1), 1 - k / q + k * k]

    _, below = poles(HIGH_PASS_HZ, HIGH_PASS_Q)
    sections = [[1, -2, 1, *np.divide(below, below[0])]]
    if rate > 2 * SHELF_HZ:
        k, below = poles(SHELF_HZ, SHELF_Q)
        top = 10 ** (SHELF_DB / 20)
        middle = top**0.49967 * k / SHELF_Q
        above = [top + middle + k * k, 2 * (k * k - top), top - middle + k * k]
        sections.append(list(np.divide([*above, *below], below[0])))
    return np.array(sections)


def block_powers(blocks: Iterable[Real], rate: int) -> Powers:
    """Consecutive (tracks, samples, channels) -> (tracks, hops), of the block that is centred on each hop.

    All but the last must be whole hops long.
    """
    hop, hops, filters = hop_length(rate), [], defaultdict[object, Any](partial(_k_filter, rate))
    for block in blocks:
        squares = np.zeros(block.shape[:2])
        for track, channel in np.ndindex(len(block), block.shape[2]):
            squares[track] += np.square(filters[track, channel](block[track, :, channel]), dtype=float)
        hops.append(np.add.reduceat(squares, np.arange(0, block.shape[1], hop), axis=1) / hop)
    return np.asarray(nearby(np.hstack(hops), BLOCK_HOPS // 2)[..., :BLOCK_HOPS].mean(axis=2))


def _k_filter(rate: int) -> Callable[[Real], Real]:
    """It takes one channel's blocks in turn. FFmpeg filters them, as scipy.signal takes 0.6 s to import."""
    import av.filter

    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=rate, layout="mono", time_base=Fraction(1, rate))
    options = "b0={}:b1={}:b2={}:a0={}:a1={}:a2={}:precision=f64"
    sections = [graph.add("biquad", options.format(*section)) for section in k_weighting(rate)]
    graph.link_nodes(source, *sections, graph.add("abuffersink")).configure()

    def weighted(samples: Real) -> Real:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), "flt", "mono")
        frame.sample_rate = rate
        graph.push(frame)
        return np.asarray(graph.pull().to_ndarray()[0])

    return weighted


def gated_power(powers: Powers) -> float:
    """Of one track's blocks. It is zero for silence."""
    sounding = powers[powers > ABSOLUTE_GATE * powers.max(initial=0)]
    return float(sounding[sounding > RELATIVE_GATE * sounding.mean()].mean()) if len(sounding) else 0.0


def power_of(lufs: float) -> float:
    return float(10 ** ((lufs - OFFSET_DB) / 10))
