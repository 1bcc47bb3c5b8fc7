"""Bins pooled into bands. Harmonics are told apart at low frequencies, so high ones can be pooled freely."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.dsp.stft import OVERLAP
from cmfsep.kernels.library import LANES

PHASE_HZ = 1000  # above this, no two utterances repeat a waveform closely enough to learn from


class Bands:
    """Sums runs of columns into `even` bands of `width` bins, then `growing` ones that widen geometrically.

    `columns` are the bins at which the input's columns start, out of `bins`.
    """

    def __init__(self, columns: NDArray[np.intp], bins: int, *, width: int, even: int, growing: int) -> None:
        corner = width * even
        upper = np.geomspace(corner, max(bins, corner), growing, endpoint=False).round()
        wanted = np.searchsorted(np.concatenate([np.arange(0, corner, width), upper]), columns, side="right")
        _, first, self._band_of_column, self._widths = np.unique(
            wanted, return_index=True, return_inverse=True, return_counts=True
        )
        self.edges = columns[first]  # the bins at which bands start
        self.roots: Real = np.sqrt(
            np.diff(self.edges, append=bins), dtype=np.float32
        )  # of their widths in bins
        self.plain = int(np.cumprod(self._widths == 1).sum())  # leading bands that are single columns
        pooled = self._band_of_column[self.plain :, None] == np.arange(self.plain, len(first))
        self._matrix = pooled.astype(np.float32)

    def pool(self, values: Real) -> Real:
        """(..., columns) -> (..., bands)."""
        return np.concatenate([values[..., : self.plain], values[..., self.plain :] @ self._matrix], axis=-1)

    def repeat(self, values: Real) -> Real:
        """(..., bands) -> (..., columns), each column with its band's value."""
        return values.take(self._band_of_column, axis=-1)

    def spread(self, values: Real) -> Real:
        """(..., bands) -> (..., columns), each band's sum shared evenly."""
        return self.repeat(np.divide(values, self._widths, dtype=np.float32))


class Grid:
    """The bins that the bases cover, and the three resolutions at which magnitudes are modelled."""

    def __init__(self, bins: int, spacing: float, overlap: int = OVERLAP) -> None:
        self.bins, self.spacing, self.overlap = bins, spacing, overlap
        self.hop = 1 / (spacing * overlap)  # in seconds

        def below(hz: float) -> int:  # in whole vectors, which the kernels take fastest
            return LANES * max(round(hz / spacing / LANES), 1)

        self.detail = Bands(np.arange(bins), bins, width=1, even=below(4000), growing=64)  # to split
        self.fit = Bands(self.detail.edges, bins, width=1, even=below(2000), growing=32)  # to fit weights
        self.coarse = Bands(self.detail.edges, bins, width=2, even=below(500), growing=16)  # to shortlist
        self.low = min(below(PHASE_HZ), self.detail.plain)  # the bins in which phase is learned
