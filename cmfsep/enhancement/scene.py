"""One spectrum decomposed into speech and noise, before the mask is estimated."""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Real, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.magnitude.weights import Weights
from cmfsep.enhancement.features import Evidence
from cmfsep.enhancement.mask import estimate_mask


@dataclass(frozen=True)
class Scene:
    """The dictionary's sources are the decomposer's, then the floor, then the free bases.

    ownership: (stems, those sources), roughly whose each is.
    models: (stems, frames, bands). spoken: the same shape, the part of each that is a voice's.
    contrast: how surely there is both a voice and a background, and so how much the mask counts.
    """

    dictionary: Dictionary
    weights: Weights
    ownership: Real
    models: Real
    spoken: Real
    evidence: Evidence
    contrast: float

    def powers(self, models: Real) -> Real:
        """The stems' powers, once the evidence for these models of them is weighed."""
        floor = self.evidence.floor
        models = models + np.float32(1e-3) * floor
        front, back = self.spoken * models, (1 - self.spoken) * models
        share = estimate_mask(self.evidence, front.sum(axis=0), back.sum(axis=0))
        split = share * shares(np.square(front / floor)) + (1 - share) * shares(np.square(back / floor))
        if self.contrast < 1:
            split += (1 - self.contrast) * (shares(np.square(models)) - split)
        return np.asarray(split * np.square(models.sum(axis=0)))
