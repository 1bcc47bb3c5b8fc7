"""SI-SDR and BSS Eval, over audio that arrives in chunks.

A chunk is a pair of float64 arrays, estimates and references, each (sources, channels, samples) and at most
CHUNK samples long. Estimate k belongs to reference `targets[k]`; all other references interfere with it.
All channels share one gain or filter, so a source that has moved in the stereo image scores lower.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Chunk = tuple[Floats, Floats]

# BSS Eval lets an estimate differ from its reference by a filter of this many samples, as mir_eval does.
TAPS = 512
_FFT = 1 << 14  # The filters are applied by overlap-save, with transforms of this many samples.
CHUNK = _FFT - (TAPS - 1)
# JSON has no infinity, so this stands for it. Rounding to float32 alone brings a score down to 150 dB.
LIMIT_DB = 200.0


def decibels(signal: ArrayLike, noise: ArrayLike) -> Floats:
    """A ratio of energies, within ±LIMIT_DB. No signal is the worst score even when there is no noise."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = 10 * (np.log10(signal) - np.log10(noise))
    return np.asarray(np.clip(np.nan_to_num(ratio, nan=-LIMIT_DB), -LIMIT_DB, LIMIT_DB))


def energy(signals: Floats) -> Floats:
    return _dot(signals, signals)


def si_sdr(chunks: Iterable[Chunk], targets: Sequence[int]) -> Floats:
    """Scale-invariant SDR of each estimate (Le Roux, Wisdom, Erdogan and Hershey 2019), in one pass."""
    gains, energies, residuals = [], [], []
    for estimates, references in chunks:
        own = references[list(targets)]
        energies.append(energy(own))
        gains.append(_dot(estimates, own) / np.where(energies[-1] > 0, energies[-1], 1))
        residuals.append(energy(estimates - gains[-1][:, None, None] * own))
    # Each chunk took its own best gain, and pays here for its distance from the common one.
    # Subtracting two totals would be shorter, but cancels to noise on a near-perfect estimate.
    weights = np.array(energies)
    gain = np.average(gains, axis=0, weights=weights)
    distortion = np.sum(residuals + weights * (gains - gain) ** 2, axis=0)
    return decibels(gain**2 * weights.sum(axis=0), distortion)


def bss_eval(chunks: Callable[[], Iterable[Chunk]], targets: Sequence[int]) -> tuple[Floats, Floats, Floats]:
    """SDR, SIR and SAR of each estimate (Vincent, Gribonval and Févotte 2006). Reads the audio twice."""
    correlations = _correlations(chunks())
    count = len(correlations)
    among, towards = correlations[:, :count], correlations[:, count:]
    # One set of filters projects each estimate on its own reference, and the other on all references.
    own = np.array(
        [_project(among[j, j][None, None], towards[j, k][None, None]) for k, j in enumerate(targets)]
    )
    own_filters = np.fft.rfft(own[:, 0], _FFT)
    all_filters = np.fft.rfft(_project(among, towards), _FFT)

    totals = np.zeros((5, len(own)))
    for estimates, references in _with_history(chunks()):
        spectra = np.fft.rfft(references, _FFT)
        valid = slice(TAPS - 1, references.shape[-1])  # Overlap-save drops the samples that wrap around.
        target = np.fft.irfft(own_filters * spectra[list(targets)])[..., valid]
        sources = np.fft.irfft(np.einsum("jkf,jcf->kcf", all_filters, spectra))[..., valid]
        parts = target, estimates - target, sources - target, sources, estimates - sources
        totals += [energy(part) for part in parts]
    wanted, distortion, interference, explained, artefacts = totals
    return decibels(wanted, distortion), decibels(wanted, interference), decibels(explained, artefacts)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("kct,kct->k", a, b))


def _with_history(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Put the previous TAPS − 1 samples before the references, and end on silence, where filters ring."""
    rest = iter(chunks)
    first = next(rest)
    silent_estimates, silent_references = (np.zeros((*part.shape[:2], TAPS - 1)) for part in first)
    extended = silent_references
    for estimates, references in chain([first], rest, [(silent_estimates, silent_references)]):
        extended = np.concatenate([extended[..., 1 - TAPS :], references], axis=-1)
        yield estimates, extended


def _correlations(chunks: Iterable[Chunk]) -> Floats:
    """[j, s, τ] = Σ_t reference_j[t − τ] · signal_s[t], where s counts references, then estimates."""
    cross = np.zeros((), np.complex128)
    for estimates, references in _with_history(chunks):
        signals = np.concatenate([references[..., TAPS - 1 :], estimates])
        aligned = np.fft.rfft(np.pad(signals, ((0, 0), (0, 0), (TAPS - 1, 0))), _FFT)
        cross = cross + np.einsum("jcf,scf->jsf", np.fft.rfft(references, _FFT).conj(), aligned)
    return np.fft.irfft(cross)[..., :TAPS]


def _project(among: Floats, towards: Floats) -> Floats:
    """The least-squares filters (references, estimates, TAPS), from correlations of those shapes."""
    count = len(among)
    # The correlation of j with k at a negative lag is that of k with j at the positive lag.
    both_ways = np.concatenate([among.swapaxes(0, 1)[..., :0:-1], among], axis=-1)
    lags = np.subtract.outer(np.arange(TAPS), np.arange(TAPS)) + TAPS - 1
    gram = np.block([[pair[lags] for pair in row] for row in both_ways])
    right = towards.swapaxes(1, 2).reshape(count * TAPS, -1)
    try:
        filters = np.linalg.solve(gram, right)
    except np.linalg.LinAlgError:  # The matrix is singular when one reference is a copy of another.
        filters = np.linalg.lstsq(gram, right)[0]
    return np.asarray(filters.reshape(count, TAPS, -1).swapaxes(1, 2), np.float64)
