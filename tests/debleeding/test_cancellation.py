import numpy as np
import pytest
from scipy.signal import lfilter

from cmfsep.arrays import power
from cmfsep.dsp.smoothing import smooth
from cmfsep.kernels.bleed import TAPS, cancel_bleed, gate_bleed, keep_voice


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


def spectra(random, *shape):
    return random.standard_normal((*shape[:-1], 2 * shape[-1]), np.float32).view(np.complex64)


def positive(random, *shapes):
    return [random.uniform(0.3, 1, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(("frames", "bins", "lead"), [(45, 19, 1), (3, 2, 2), (16, 16, 0)])
def test_the_kernel_is_weighted_least_squares(frames, bins, lead):
    random = np.random.default_rng(0)
    voice, target = spectra(random, 2, frames, bins)
    voice[10:30] = 0
    noise, doubt, level, keep, ridge = positive(random, voice.shape, voice.shape, bins, -(-frames // 4), TAPS)
    options = {"block": 4, "keep": keep, "always": 0.05, "ridge": ridge, "lead": lead}
    bleed, variance = plainly(voice * np.sqrt(level), target, 1 / noise, **options)
    wanted = target - bleed, doubt + variance
    cancel_bleed(voice, level, target, noise, doubt, **options)
    np.testing.assert_allclose((target, doubt), wanted, atol=2e-3, rtol=2e-3)


def test_a_voice_is_kept_by_a_wiener_gain_and_rings_on():
    random, speaking = np.random.default_rng(0), np.float32([1, 1, 0, 0, 1])
    rest, (missed,) = spectra(random, 5, 21), positive(random, (5, 21))
    voice, ringing = keep_voice(rest, missed, speaking, 0.4)
    np.testing.assert_allclose(
        voice, speaking[:, None] * rest * power(rest) / (power(rest) + missed), atol=1e-6
    )
    np.testing.assert_allclose(ringing, lfilter([0.6], [1, -0.4], power(voice), axis=0), atol=1e-5)


@pytest.mark.parametrize("low", [21, 40])
def test_what_is_shut_falls_to_the_tone_and_hiss_makes_that_up(low):
    random, rows = np.random.default_rng(0), np.int32([2, 0, 1, 1, 2, 0])
    (spectrum, hiss), rest = spectra(random, 2, 6, 40), spectra(random, 6, low)
    missed, treble, shut, tone = positive(random, rest.shape, 6, 6, 40)
    cleaned = np.hstack([rest, spectrum[:, low:]])
    level = smooth(power(cleaned))
    gains = np.hstack([level[:, :low] / (level[:, :low] + missed), np.repeat(treble[:, None], 40 - low, 1)])
    gains += shut[:, None] * np.minimum(2 * tone / (level + tone) - gains, 0)
    filler = (
        np.sqrt((1 - gains**2) * np.maximum(np.minimum(tone, 4 * level) - gains**2 * level, 0)) * hiss[rows]
    )
    wanted = spectrum - gains * cleaned - filler
    gate_bleed(spectrum, rest, missed, treble, shut, tone, hiss, rows)
    np.testing.assert_allclose(spectrum, wanted, atol=1e-3)
