"""The corrector: a network that has learned what the factorisation gets wrong when two voices overlap.

It knows nothing of the talkers. From the two stems it gives each cell two complex gains, and moves
c₂ S₂ − c₁ S₁ from the second stem to the first, so they still sum to the mixture. Its weights are mirrored:
exchanging the stems exchanges the result. fitting/corrector.py fits it.
"""

import numpy as np

from cmfsep.arrays import Complex, Real, power, shares
from cmfsep.dsp.bands import Bands, Grid
from cmfsep.dsp.running import Past
from cmfsep.dsp.stft import Stft
from cmfsep.networks.cells import BINS, FAINTEST, OVERLAP, WINDOW_SECONDS, phase_turns, usual_power
from cmfsep.networks.inference import fitted

# Harmonics are resolved up to 2 kHz. Above that the errors are in the envelope, and a few bands will do.
BANDS = Bands(np.arange(BINS), BINS, width=1, even=128, growing=16)


def corrections(parts: Complex, grid: Grid) -> Complex:
    """(voices, frames, the grid's bins) -> what to add to each. They sum to zero."""
    stft = Stft.holding(grid.bins, grid.overlap)
    own = Stft.lasting(WINDOW_SECONDS, stft.size * grid.spacing, OVERLAP)
    length = stft.length(parts.shape[1])
    # By way of their samples, the stems reach the network's window, and their frames come to agree.
    changes = changes_of(own.analyse(stft.synthesise(parts, length), BINS))
    if own == stft:
        return changes[:, :, : grid.bins]
    return stft.analyse(own.synthesise(changes, length), grid.bins)


def changes_of(stems: Complex, pasts: list[Past] | None = None) -> Complex:
    """The same in the network's own cells. pasts: for a stream, one for each voice.

    Of three or more voices, each is corrected against the sum of the others.
    """
    bins = min(stems.shape[2], BINS)
    stems = stems[:, :, :bins]
    if bins < BINS:
        stems = np.pad(stems, ((0, 0), (0, 0), (0, BINS - bins)))
    if len(stems) == 2:
        change = _transfer(stems, pasts[0] if pasts else None)
        return np.stack([change, -change])[:, :, :bins]
    mixture = stems.sum(axis=0)
    pairs = (np.stack([stem, mixture - stem]) for stem in stems)
    changes = np.stack([_transfer(pair, pasts[n] if pasts else None) for n, pair in enumerate(pairs)])
    changes -= shares(power(stems)) * changes.sum(axis=0)
    return changes[:, :, :bins]


def _transfer(pair: Complex, past: Past | None) -> Complex:
    """(2, frames, BINS) -> (frames, BINS), what moves from the second stem to the first."""
    outputs = fitted("corrector")(features(pair, past), past=past).reshape(pair.shape[1], -1, 2, 2)
    first, second = (BANDS.repeat(outputs[:, :, 0, n] + 1j * outputs[:, :, 1, n]) for n in range(2))
    first *= pair[0]
    second *= pair[1]
    return np.asarray(second - first)


def features(pair: Complex, past: Past | None = None) -> Real:
    """(2, frames, BINS) -> (frames, BANDS, 8, 2), with the stems along the last axis.

    For each stem they are its level, its level against the mixture's, the real and imaginary parts of the
    mask that it amounts to, and `phase_turns`.
    """
    widths = np.square(BANDS.roots)
    powers, cross = BANDS.pool(power(pair)), pair[0] * pair[1].conj()
    in_phase, in_quadrature = BANDS.pool(cross.real), BANDS.pool(cross.imag)
    heard = np.maximum(powers[0] + powers[1] + 2 * in_phase, 0)
    usual = usual_power(heard / widths, past)
    silence = FAINTEST * usual
    heard += silence * widths
    maps = np.empty((*heard.shape, 8, 2), np.float32)
    for n, sign in enumerate((1, -1)):
        own = powers[n] + silence * widths
        level = np.log(own / (usual * widths)) / 4 + 1
        against_mixture = np.log(own / heard).clip(-9, 4) / 3 + 0.5
        real = (2 * (powers[n] + in_phase) / heard - 1).clip(-3, 3)
        imaginary = (2 * sign * in_quadrature / heard).clip(-3, 3)
        turns = phase_turns(f"stem {n}", pair[n], BANDS, silence, past)
        np.stack([level, against_mixture, real, imaginary, *turns], axis=-1, out=maps[..., n])
    return maps
