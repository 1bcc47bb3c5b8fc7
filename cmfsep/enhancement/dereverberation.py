"""Dereverberation of one voice: weighted prediction error, and then the network's mask for what that leaves.

Weighted prediction error (Nakatani and others, 2010) predicts each bin's late echo from its earlier frames,

    echo[t] = Σ_k g_k x[t − DELAY − k],   with the g that minimises Σ_t |x[t] − echo[t]|² / λ[t],

where λ is the power of the direct sound. The network gives λ (Kinoshita and others, 2017), so one round is
enough. The filter is fitted again for each segment of each talker's stem, as people move and take turns.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cmfsep.arrays import TINY, Complex, Real, power
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.downmix import principal_axes
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.running import Past
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.estimator import estimate, estimator_grid, mask
from cmfsep.networks.cells import WINDOW_SECONDS

# A frame is predicted from those that share no sample with it. What comes sooner is heard as the voice.
DELAY_FRAMES = 4
# One channel's echo is predicted from so many frames, which is half a second.
TAPS = 30
# With several channels, the strongest so many mixes of them share about that many taps.
MAX_MIXES = 2
# Above this a room's echo is short and weak, and the mask alone takes it off.
PREDICTED_HZ = 4000
# λ is at least this share of a bin's mean, or the quietest frames would decide the whole fit.
FAINTEST_DIRECT = 1e-2
# This share of the mean of the normal equations' diagonal is added to it.
RIDGE = 1e-2
# Speech predicts itself a little, so the filter is used only as far as the network hears a room: not at all
# up to the first of these shares of the voice's power, and wholly from the second. Dry voices have
# up to 0.002, and a voice in a room whose echo lasts 0.3 s has about 0.01.
ECHO_SHARES = 0.003, 0.01
# So many bins are solved together, so that their taps stay in the cache.
BINS_AT_ONCE = 16


def late_echo(audio: Real, rate: int) -> Real:
    """(samples, channels) of one voice -> what of it is the room's late echo."""
    peak = np.abs(audio).max()
    if peak < TINY:
        return np.zeros_like(audio)
    stft = Stft.lasting(WINDOW_SECONDS, rate)
    grid, channels = estimator_grid(stft, rate), np.ascontiguousarray(audio.T / peak)
    spectra = stft.analyse(channels)
    axes, strengths = principal_axes(channels @ channels.T)
    axes = axes[strengths > 1e-6][:MAX_MIXES]
    mixes = np.asarray(np.tensordot(axes, spectra[:, :, : grid.bins], 1), np.complex64)

    direct = direct_share(mixes[0], stft, grid) * mixes[0]
    room = ramp(power(mixes[0] - direct).sum() / (power(mixes[0]).sum() + TINY), *ECHO_SHARES)
    if not room:
        return np.zeros_like(audio)
    low = np.s_[..., : min(round(PREDICTED_HZ / grid.spacing), grid.bins)]
    dry = spectra.copy()
    dry[low] -= room * predicted_echo(spectra[low], mixes[low], power(direct[low]))
    dry *= direct_share(np.tensordot(axes[0], dry, 1), stft, grid)
    return np.asarray(peak * stft.synthesise(spectra - dry, len(audio)).T)


def direct_share(spectrum: Complex, stft: Stft, grid: Grid, past: Past | None = None) -> Real:
    """(frames, bins): the network's mask. Bins above its band get the mean of its top octave."""
    share = grid.detail.repeat(mask(estimate(spectrum, stft, grid, past).direct))
    above = spectrum.shape[1] - grid.bins
    treble = share[:, grid.bins // 2 :].mean(axis=1, keepdims=True)
    return np.hstack([share, np.repeat(treble, above, axis=1)])


def predicted_echo(spectra: Complex, sources: Complex, direct: Real) -> Complex:
    """(channels, frames, bins), from the earlier frames of `sources`. direct: λ, which is (frames, bins)."""
    frames, taps = spectra.shape[1], round(TAPS / len(sources) ** 0.5)
    deviations = np.sqrt(direct + FAINTEST_DIRECT * direct.mean(axis=0) + TINY).T
    # Both are laid out along time and in one type, so that NumPy multiplies them in whole vectors.
    weights = np.ascontiguousarray(1 / deviations, np.complex64)
    by_bin = np.ascontiguousarray(sources.transpose(2, 0, 1))
    delayed = np.pad(by_bin, ((0, 0), (0, 0), (DELAY_FRAMES + taps - 1, 0)))
    echo = np.empty_like(spectra)
    for first in range(0, spectra.shape[2], BINS_AT_ONCE):
        bins = slice(first, first + BINS_AT_ONCE)
        # Both are (bins, rows, frames), with a row for each tap of each source or for each channel.
        earlier = sliding_window_view(delayed[bins], frames, axis=2)[:, :, :taps] * weights[bins, None, None]
        earlier = earlier.reshape(len(earlier), -1, frames)
        heard = spectra[:, :, bins].transpose(2, 0, 1) * weights[bins, None]
        adjoint = earlier.conj().swapaxes(1, 2)
        normal = (earlier @ adjoint).astype(np.complex128)
        ridge = RIDGE * np.einsum("fii->fi", normal).real.mean(axis=1) + TINY
        normal += ridge[:, None, None] * np.eye(normal.shape[1])
        filters = np.linalg.solve(normal.swapaxes(1, 2), (heard @ adjoint).swapaxes(1, 2)).swapaxes(1, 2)
        predicted = filters.astype(np.complex64) @ earlier * deviations[bins, None]
        echo[:, :, bins] = predicted.transpose(1, 2, 0)
    return echo
