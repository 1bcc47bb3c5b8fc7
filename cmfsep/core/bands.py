"""Bins pooled into bands. Harmonics are told apart at low frequencies, so high ones can be pooled freely."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.core.arrays import Real


class Bands:
    """Sums runs of columns. `edges` are the bins at which bands start; `columns`, those of the input."""

    def __init__(self, edges: NDArray[np.intp], columns: NDArray[np.intp]) -> None:
        self._band_of_column = np.searchsorted(edges, columns, side="right") - 1
        used, self._band_of_column = np.unique(self._band_of_column, return_inverse=True)
        self._widths = np.bincount(self._band_of_column)
        self.count = len(used)
        self.edges = columns[np.cumsum(self._widths) - self._widths]
        self.plain = int(np.cumprod(self._widths == 1).sum())  # leading bands that are single columns
        pooled = self._band_of_column[self.plain :, None] == np.arange(self.plain, self.count)
        self._matrix = pooled.astype(np.float32)

    @classmethod
    def graded(cls, columns: NDArray[np.intp], bins: int, *, width: int, even: int, growing: int) -> "Bands":
        """`even` bands of `width` bins, then `growing` ones that widen geometrically up to the last bin."""
        corner = width * even
        upper = np.geomspace(corner, max(bins, corner), growing, endpoint=False).round().astype(np.intp)
        return cls(np.concatenate([np.arange(0, corner, width), upper]), columns)

    def pool(self, values: Real) -> Real:
        """(..., columns) -> (..., bands)."""
        return np.concatenate([values[..., : self.plain], values[..., self.plain :] @ self._matrix], axis=-1)

    def repeat(self, values: Real) -> Real:
        """(..., bands) -> (..., columns), each column with its band's value."""
        return values.take(self._band_of_column, axis=-1)

    def spread(self, values: Real) -> Real:
        """(..., bands) -> (..., columns), each band's sum shared evenly."""
        return self.repeat(values / self._widths.astype(np.float32))
