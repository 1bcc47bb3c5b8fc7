"""The dictionary B of V ≈ BW: every source's bases, laid out on one mixture's frequency grid."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import TINY, Complex, Indices, Real, aligned_stack, norms, planes
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import audible, usual_level
from cmfsep.dsp.stft import Stft
from cmfsep.system.threads import Threads

# Silent atoms surround each run of frames, so that an atom's neighbours always exist.
PADDING_ATOMS = 4
CHUNK_BYTES = 1 << 21


@dataclass(frozen=True)
class Source:
    """Bases of one source.

    spectra: (bases, detail bands), of unit L2 norm before pooling.
    loudness: (bases,), the log of each one's level against the source's, or NaN where it has none.
    atoms: (rows, 2, low bins), complex training frames of unit norm: real parts, then imaginary parts.
    links: (bases, any number), the atoms that stand for each basis.
    """

    spectra: Real
    loudness: Real
    atoms: Real
    links: Indices


def as_atoms(frames: Complex) -> Real:
    unit = np.pad(planes(frames), ((PADDING_ATOMS, PADDING_ATOMS), (0, 0), (0, 0)))
    unit /= norms(unit.reshape(len(unit), -1))[:, None, None] + np.float32(1e-12)
    return unit


def copy_frames(audio: Real, stft: Stft, grid: Grid, stride: int, offset: int) -> Source:
    """Copy-to-train: every `stride`th audible frame is a basis, and every frame an atom."""
    count = stft.count(len(audio))
    step = stride * max(1, CHUNK_BYTES // (4 * stft.size * stride))
    offset %= min(stride, count)
    spectra, levels, low = [], [], []
    for start in range(0, count, step):
        spectrum = stft.analyse(audio, grid.bins, slice(start, start + step))
        magnitudes = np.abs(spectrum[offset::stride])
        levels.append(norms(magnitudes))
        spectra.append(grid.detail.pool(magnitudes) / levels[-1][:, None])
        low.append(spectrum[:, : grid.low].copy())
    level = np.concatenate(levels)
    kept = np.flatnonzero(audible(level**2))
    return Source(
        spectra=np.concatenate(spectra)[kept],
        loudness=np.log(level[kept] / usual_level(level[kept])),
        atoms=as_atoms(np.concatenate(low)),
        links=(PADDING_ATOMS + offset + stride * kept[:, None]).astype(np.int32),
    )


def from_factors(magnitudes: Real, grid: Grid, examples: Complex | None = None) -> Source:
    """Factorised bases, (bases, bins), with the frames that stand for each, (bases, any number, low bins)."""
    if examples is None:
        examples = np.zeros((len(magnitudes), 0, grid.low), np.complex64)
    count, each, _ = examples.shape
    return Source(
        spectra=grid.detail.pool(magnitudes / norms(magnitudes)[:, None]),
        loudness=np.full(count, np.nan, np.float32),
        atoms=as_atoms(examples.reshape(count * each, grid.low)),
        links=PADDING_ATOMS + np.arange(count * each, dtype=np.int32).reshape(count, each),
    )


def equalise(spectra: Real, gain: Real, grid: Grid) -> Real:
    """Filter bases in place, and keep their norms. Returns the factor by which each would have grown."""
    band_weights = np.square([np.ones_like(gain), gain] / grid.detail.roots)
    before, after = (np.square(spectra) @ band_weights.T).T
    change: Real = np.sqrt((after + TINY) / (before + TINY))
    spectra *= gain
    spectra /= change[:, None]
    return change


class Dictionary:
    """Sources stacked into single arrays. Each source may come in several parts, such as pitches.

    Source j's bases are the rows spans[j, 0] to spans[j, 1]. `mass` is each one's sum, and `penalty` what a
    unit of its weight costs besides. `coarse` and `fit` are the spectra as the solver's two stages want them.
    """

    def __init__(
        self,
        grid: Grid,
        sources: Sequence[Sequence[Source]],
        *,
        penalty: float,
        euclidean: bool = False,
        threads: Threads | None = None,
    ) -> None:
        parts = [part for source in sources for part in source]
        self.grid = grid
        self.euclidean = euclidean
        self.spans = _spans(sum(len(part.spectra) for part in source) for source in sources)
        self.loudness = np.concatenate([part.loudness for part in parts])
        self.penalty = np.full_like(self.loudness, penalty)
        (threads or Threads()).map(lambda stack: stack(parts), [self._stack_spectra, self._stack_atoms])
        offsets = iter(np.cumsum([0, *(len(part.atoms) for part in parts)], dtype=np.int32))
        self.links = [_stack_links([part.links + next(offsets) for part in source]) for source in sources]

    def _stack_spectra(self, parts: list[Source]) -> None:
        self.spectra = aligned_stack([part.spectra for part in parts])
        self.mass, fit, self.coarse = self._derive(self.spectra, self.penalty)
        self.fit = aligned_stack([fit])

    def _stack_atoms(self, parts: list[Source]) -> None:
        self.atoms = aligned_stack([part.atoms for part in parts])

    def _derive(self, spectra: Real, penalty: Real) -> tuple[Real, Real, Real]:
        """The `mass`, `fit` and `coarse` of these bases."""
        mass = spectra.sum(axis=1)
        return mass, self.features(spectra), self.grid.coarse.pool(spectra) / (mass + penalty)[:, None]

    def rows(self) -> list[slice]:
        return [slice(first, last) for first, last in self.spans.tolist()]

    def only(self, sources: Sequence[int]) -> "Dictionary":
        """A view with just these sources, which must be in rising order."""
        new = copy(self)
        new.spans = self.spans[list(sources)]
        new.links = [self.links[j] for j in sources]
        return new

    def features(self, magnitudes: Real) -> Real:
        """Detail bands as the fit sees them. In a squared distance, n pooled bins would count n times."""
        pooled = self.grid.fit.pool(magnitudes)
        return pooled / self.grid.fit.roots if self.euclidean else pooled

    def through(self, gains: Real) -> "Dictionary":
        """A copy in which each source has passed through a channel: gains is (sources, detail bands)."""
        new = copy(self)
        used = slice(self.spans[-1, 1])
        new.spectra = aligned_stack([self.spectra[used]])
        new.loudness = self.loudness[used].copy()
        new.penalty = self.penalty[used].copy()
        for rows, gain in zip(self.rows(), gains, strict=True):
            change = equalise(new.spectra[rows], gain, self.grid)
            new.loudness[rows] += np.log(change / np.median(change))
        new.mass, fit, new.coarse = self._derive(new.spectra, new.penalty)
        new.fit = aligned_stack([fit])
        return new

    def thinned(self, most: int) -> "Dictionary":
        """A copy for rough fits of magnitudes, with at most `most` evenly spaced bases of each source."""
        kept = [np.arange(first, last, -(-(last - first) // most)) for first, last in self.spans.tolist()]
        rows = np.concatenate(kept)
        new = copy(self)
        new.spans = _spans(map(len, kept))
        new.spectra = aligned_stack([self.spectra[rows]])
        new.fit = aligned_stack([self.fit[rows]])
        new.mass = self.mass[rows]
        new.coarse = self.coarse[rows]
        new.penalty = self.penalty[rows]
        new.loudness = self.loudness[rows]
        new.links = [np.empty((len(some), 0), np.int32) for some in kept]
        return new

    def extended(self, sources: Sequence[Real], penalty: Real, loudness: Real | None = None) -> "Dictionary":
        """A copy with more sources, which have magnitudes but no atoms.

        penalty, loudness: a value for each new basis, in the order of the sources.
        """
        new = copy(self)
        spectra = np.concatenate(sources)
        mass, fit, coarse = self._derive(spectra, penalty)
        new.spans = np.vstack([self.spans, len(self.spectra) + _spans(map(len, sources))], dtype=np.int32)
        new.spectra = aligned_stack([self.spectra, spectra])
        new.fit = aligned_stack([self.fit, fit])
        new.mass = np.concatenate([self.mass, mass])
        new.coarse = np.concatenate([self.coarse, coarse])
        new.penalty = np.concatenate([self.penalty, penalty])
        if loudness is None:
            loudness = np.full_like(mass, np.nan)
        new.loudness = np.concatenate([self.loudness, loudness])
        new.links = [*self.links, *(np.empty((len(some), 0), np.int32) for some in sources)]
        return new

    def charged(self, penalty: Real) -> "Dictionary":
        """A copy with these penalties."""
        new = copy(self)
        new.penalty = penalty
        new.coarse = self.coarse * ((self.mass + self.penalty) / (self.mass + penalty))[:, None]
        return new


def _stack_links(parts: list[Indices]) -> Indices:
    """Stack links at the narrowest width. Beside copied bases, factorised ones keep only their best atom."""
    width = min((links.shape[1] for links in parts if links.shape[1]), default=0)
    return np.concatenate([np.pad(links, ((0, 0), (0, width)))[:, :width] for links in parts])


def _spans(counts: Iterable[int]) -> Indices:
    starts = np.cumsum([0, *counts], dtype=np.int32)
    return np.stack([starts[:-1], starts[1:]], axis=1)
