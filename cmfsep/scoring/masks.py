"""Ideal masks: the stems that masking the mixture gives to one who knows the true sources.

With S_k the spectrum of source k, its stem takes this share of each cell of the mixture's spectrum:

    binary   1 where |S_k| is the largest, else 0
    ratio    |S_k| / Σ_j |S_j|
    wiener   |S_k|² / Σ_j |S_j|²

Whatever the mixture holds besides the references counts as one more source.
"""

from collections.abc import Iterator

import numpy as np

from cmfsep.audio.recording import Block, Recording, check_spectrum_rate, windows
from cmfsep.dsp.stft import Stft
from cmfsep.scoring.options import Mask
from cmfsep.scoring.signals import Derived, cached
from cmfsep.scoring.truth import Truth

WINDOW_SECONDS = 0.032  # Luo and Mesgarani (2019) use this window, with a hop of a quarter of it.
_HOPS_PER_BLOCK = 512  # Masking a block at a time keeps memory flat.


def ideal_stems(truth: Truth, mask: Mask) -> dict[str, Recording]:
    check_spectrum_rate(truth.whole.name, truth.whole.rate)
    return {name: cached(_Masked(truth, k, mask)) for k, name in enumerate(truth.targets)}


class _Masked(Derived):
    def __init__(self, truth: Truth, source: int, mask: Mask) -> None:
        super().__init__(truth.whole, f"the ideal {mask} mask of {truth.sources[source].name}")
        self.truth, self.source, self.mask = truth, source, mask

    def blocks(self) -> Iterator[Block]:
        stft = Stft.lasting(WINDOW_SECONDS, self.rate)
        step = _HOPS_PER_BLOCK * stft.hop
        starts = range(0, self.length, step)
        # With a window to spare on each side, a block has the same frames as the whole recording would.
        spans = [(max(start - stft.size, 0), start + step + stft.size) for start in starts]
        streams = [windows(audio, spans) for audio in (*self.truth.sources, self.truth.whole)]
        for start, (first, _), *parts in zip(starts, spans, *streams, strict=True):
            spectra = stft.analyse(np.array([part.T for part in parts]))
            mixture = spectra[-1].copy()
            spectra[-1] -= spectra[:-1].sum(axis=0)  # The last source is what the references leave over.
            sizes = np.abs(spectra).astype(np.float64)
            if self.mask == "wiener":
                sizes **= 2
            if self.mask == "binary":
                mixture[sizes.argmax(axis=0) != self.source] = 0
            else:
                mixture *= sizes[self.source] / np.maximum(sizes.sum(axis=0), np.finfo(float).tiny)
            yield stft.synthesise(mixture, len(parts[0])).T[start - first :][:step]
