"""Fusion: the mask estimator's log-odds of speech, corrected by a factorisation with the user's samples.

It is a logistic model in each cell, with weights for each kind of sample. fitting/fusion.py fits them.
"""

import json
from typing import Any

import numpy as np

from cmfsep.arrays import Real, norms
from cmfsep.core.magnitude.models import triangles
from cmfsep.dsp.smoothing import smooth
from cmfsep.dsp.tdnn import FOLDER

FILE = FOLDER / "fusion.json"
WEIGHTS: dict[str, dict[str, float]] = json.loads(FILE.read_bytes())
SURE = 4.0  # nepers: no ratio of levels counts for more


def features(odds: Real, observed: Real, speech: Real, noise: Real, sampled: Real) -> dict[str, Any]:
    """All are (frames, bands). sampled: the part of the noise's model that samples made."""
    broad, cell = triangles(observed.shape[1]), _ratio(speech, noise)
    known = sampled / (noise + np.float32(1e-12))
    # Speech that is clear throughout a segment needs no second opinion, which could only harm it.
    doubt = np.float32(1) / (1 + np.exp(odds.clip(-20, 20)))
    suspect = np.maximum(doubt, sampled / (speech + noise + np.float32(1e-12))) * observed
    noisy = min(float(np.linalg.norm(suspect) / (np.linalg.norm(observed) + 1e-12)) ** 0.5 * 2.5, 1)
    corrections: dict[str, Any] = {
        "prior": 1.0,
        "odds": odds,
        "sure": odds - odds.clip(-2, 2),
        "cell": cell,
        "band": _ratio(speech @ broad, noise @ broad) @ broad.T,
        "frame": _ratio(norms(speech), norms(noise))[:, None],
        "known": known,
        "known cell": known * cell,
        "known band": (_ratio(speech @ broad, sampled @ broad).clip(None, 1) - 1) @ broad.T,
        "known frame": _ratio(norms(speech), norms(sampled))[:, None].clip(None, 1) - 1,
        "cell around": smooth(smooth(cell), -1),
        "over noise": _ratio(observed, noise),
        "over speech": _ratio(observed, speech),
    }
    return {"estimator": odds} | {name: noisy * value for name, value in corrections.items()}


def fuse(cells: dict[str, Any], weights: dict[str, Any]) -> Any:
    """As arrays of any library."""
    return cells["estimator"] + sum(weight * cells[name] for name, weight in weights.items())


def _ratio(a: Real, b: Real) -> Real:
    return np.asarray(np.log((a + np.float32(1e-9)) / (b + np.float32(1e-9)))).clip(-SURE, SURE)
