import numpy as np
import pytest

from cmfsep.kernels.bleed import follow_bleed


def plainly(voice, target, weights, block, keep, always, ridge, lead):
    (frames, bins), taps = voice.shape, len(ridge)
    padded = np.pad(voice, ((taps - 1 - lead, lead), (0, 0))).astype(complex)
    ages = np.cumsum(-np.log(keep))[np.arange(frames) // block]
    bleed, variance = np.zeros(voice.shape, complex), np.zeros(voice.shape)
    for f in range(bins):
        rows = np.array([padded[t : t + taps, f] for t in range(frames)])
        for t in range(frames):
            weighted = rows.conj().T * weights[:, f] * (np.exp(-np.abs(ages - ages[t])) + always)
            inverse = np.linalg.inv(weighted @ rows + np.diag(ridge))
            bleed[t, f] = rows[t] @ inverse @ weighted @ target[:, f]
            variance[t, f] = (rows[t] @ inverse @ rows[t].conj()).real
    return bleed, variance


@pytest.mark.parametrize(("frames", "bins", "taps", "lead"), [(45, 19, 5, 1), (3, 2, 9, 2), (16, 16, 1, 0)])
def test_the_kernel_is_weighted_least_squares(frames, bins, taps, lead):
    random = np.random.default_rng(0)
    voice, target = random.standard_normal((2, frames, 2 * bins), np.float32).view(np.complex64)
    voice[10:30] = 0
    weights, keep, ridge = (
        random.uniform(0.3, 1, shape).astype(np.float32) for shape in (voice.shape, -(-frames // 4), taps)
    )
    options = {"block": 4, "keep": keep, "always": 0.05, "ridge": ridge, "lead": lead}
    found, wanted = (solve(voice, target, weights, **options) for solve in (follow_bleed, plainly))
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=2e-3)
