"""Bins pooled into bands. Harmonics are told apart at low frequencies, so high ones can be pooled freely."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.dsp.stft import OVERLAP
from cmfsep.kernels.library import LANES

# Above this, no two utterances repeat a waveform closely enough to learn its phase.
PHASE_HZ = 1000


class Bands:
    """Sums runs of columns into `even` bands of `width` bins, then `growing` ones that widen geometrically.

    columns: the bin at which each of the input's columns starts, out of `bins`.

    `edges` are the bins at which the bands start, and `roots` the square roots of their widths in bins.
    `plain` counts the leading bands that are single columns.
    """

    def __init__(self, columns: NDArray[np.intp], bins: int, *, width: int, even: int, growing: int) -> None:
        corner = width * even
        upper = np.geomspace(corner, max(bins, corner), growing, endpoint=False).round()
        wanted = np.searchsorted(np.concatenate([np.arange(0, corner, width), upper]), columns, side="right")
        _, first, self._band_of_column, self._widths = np.unique(
            wanted, return_index=True, return_inverse=True, return_counts=True
        )
        self.edges = columns[first]
        self.roots: Real = np.sqrt(np.diff(self.edges, append=bins), dtype=np.float32)
        self.plain = int(np.cumprod(self._widths == 1).sum())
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
    """The bins that the bases cover, and the three resolutions at which magnitudes are modelled.

    The mixture is split in the `detail` bands, weights are fitted in the `fit` bands, and bases are
    shortlisted in the `coarse` ones. Phase is learned in the lowest `low` bins.
    `spacing` is in Hz, and `hop` in seconds.
    """

    def __init__(self, bins: int, spacing: float, overlap: int = OVERLAP) -> None:
        self.bins = bins
        self.spacing = spacing
        self.overlap = overlap
        self.hop = 1 / (spacing * overlap)

        def bins_below(hz: float) -> int:
            # The count is rounded to whole vectors, which the kernels take fastest.
            return LANES * max(round(hz / spacing / LANES), 1)

        self.detail = Bands(np.arange(bins), bins, width=1, even=bins_below(4000), growing=64)
        self.fit = Bands(self.detail.edges, bins, width=1, even=bins_below(2000), growing=32)
        self.coarse = Bands(self.detail.edges, bins, width=2, even=bins_below(500), growing=16)
        self.low = min(bins_below(PHASE_HZ), self.detail.plain)
