"""Sources from a microphone array, by spectral sparsity."""

import numpy as np
import pytest

from cmfsep import factorize
from cmfsep.factorization import unmixing


def tones(*hertz, samples=44100):
    return np.sin(2 * np.pi * np.array(hertz)[:, None] * np.arange(samples) / 44100)


def gains(sources, channels=8):
    return np.random.default_rng(0).standard_normal((channels, sources))


def leaks(truth, found):
    """For each true source, the share of the nearest found one that is something else."""
    correlations = np.corrcoef(truth, found)[: len(truth), len(truth) :]
    return 1 - (correlations**2).max(axis=1)


@pytest.mark.parametrize(
    ("model", "rank", "hertz"),
    [
        ("acmf", 1, (441, 1764)),
        ("acmf", 1, (440, 460)),
        ("acmf", 2, (300, 441, 1764, 5000)),
        ("rcmf", 3, (300, 441, 1764)),
        ("acmf", 4, (441, 1764)),  # more sources asked for than there are
    ],
)
def test_tones_come_back_at_their_level_in_the_loudest_channel(model, rank, hertz):
    truth, mixing = tones(*hertz), gains(len(hertz))
    result = factorize((mixing @ truth).T, model=model, rank=rank, audio=True)
    loudest = mixing[np.abs(mixing).argmax(axis=0), np.arange(len(hertz))]
    order = np.argsort(-np.linalg.norm(mixing, axis=0))
    sources = result.sources()
    np.testing.assert_allclose(sources[: len(hertz)], (loudest[:, None] * truth)[order], atol=0.02)
    assert np.abs(sources[len(hertz) :]).max(initial=0) < 1e-9


def test_cmf_separates_a_complex_linear_mixture():
    truth = tones(300, 441, 1764, 5000)
    rows = (gains(4)[:4, :2] + 1j * gains(4)[:4, 2:]) @ (truth[:2] + 1j * truth[2:])
    audio = np.ascontiguousarray(rows.T).view(float)
    assert leaks(truth, factorize(audio, model="cmf", rank=2, audio=True).sources()).max() < 1e-4


def test_noises_of_different_colour_are_separated():
    white = np.random.default_rng(1).standard_normal((2, 40_001))
    truth = np.array([white[0, 1:] + white[0, :-1], white[1, 1:] - white[1, :-1]])
    result = factorize((gains(2) @ truth).T, model="acmf", rank=1, audio=True)
    assert leaks(truth, result.sources()).max() < 1e-3


@pytest.mark.parametrize("model", ["cmf", "acmf", "rcmf"])
@pytest.mark.parametrize("samples", [3, 2000])
def test_unmixing_leaves_the_fit_of_the_paired_channels_alone(model, samples):
    audio = np.random.default_rng(0).standard_normal((samples, 8)) * np.logspace(0, -10, 8)
    matrix = (audio[:, 0::2] + 1j * audio[:, 1::2]).T
    unmixed, plain = factorize(audio, model=model, rank=3, audio=True), factorize(matrix, model=model, rank=3)
    np.testing.assert_allclose(unmixed.reconstruct(), plain.reconstruct(), atol=1e-13)


def test_the_angle_is_as_good_as_a_search_of_the_papers_criterion():
    weights = gains(3, 2) @ tones(441, 700, 1764, samples=3000)

    def criterion(angle):
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        return np.log1p(np.abs(np.fft.rfft(turn @ weights)) ** 2 / 3000).sum()

    angle = unmixing.best_angle(unmixing.cross_spectra(weights, np.ones(2, bool)), [(0, 1)])
    assert criterion(angle) <= min(map(criterion, np.linspace(0, np.pi, 1000))) + 1e-6
