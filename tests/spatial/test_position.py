"""The kernels of position.c against the same steps in NumPy. Arrays here have their channels last."""

import numpy as np
import pytest

from cmfsep.kernels.position import BLOCK_FRAMES, Constants, place, sides

GIVEN, FRAMES = Constants(), 19
STARTS = np.arange(0, FRAMES, BLOCK_FRAMES)


def outer(x):
    return x[..., :, None] * x[..., None, :].conj()


def trace(matrices):
    return np.einsum("...ii", matrices).real


def whitened(spectra, parts):
    """Also the factor that undoes it, the steering of the downmix, and the sides."""
    x, mixed = spectra.transpose(1, 2, 0).astype(complex), parts.sum(axis=0)[..., None]
    products = outer(x).mean(axis=0)
    factor = np.linalg.cholesky(
        products + GIVEN.whitening * trace(products)[:, None, None] * np.eye(len(spectra))
    )
    x = np.linalg.solve(factor, x[..., None])[..., 0]
    steering = (x * mixed.conj()).sum(axis=0) / (np.abs(mixed) ** 2).sum(axis=0)
    return x, factor, steering, x - steering * mixed


def fitted(x, parts, presence, memory, steps):
    """The Wiener filter's images, and the sources' powers."""
    channels, level, masks = x.shape[2], (np.abs(x) ** 2).mean(axis=2), np.abs(parts) ** 2
    masks /= masks.sum(axis=0)
    counts = level / (level + GIVEN.faint * level.mean(axis=0))
    powers = priors = (masks + GIVEN.open * presence[:, :, None]) * level
    second = (masks**4 / level)[..., None, None] * outer(x)
    for step in range(steps + 1):
        moments = np.add.reduceat(counts[..., None, None] * second, STARTS, axis=1)
        shapes = np.einsum("jbc,jc...->jb...", memory, moments)
        shapes = channels * shapes / trace(shapes)[..., None, None] + GIVEN.loading * np.eye(channels)
        own = powers[..., None, None] * shapes[:, np.arange(FRAMES) // BLOCK_FRAMES]
        inverse = np.linalg.inv(own.sum(axis=0))
        solved = inverse @ x[..., None]
        images = own @ solved
        if step == steps:
            break
        second = (outer(images[..., 0]) + own - own @ inverse @ own) * (powers / powers.sum(0) ** 2)[
            ..., None, None
        ]
        wanted = (solved.conj() * images).sum(axis=(3, 4)).real
        powers = (1 - GIVEN.trust) * powers * wanted / trace(own @ inverse) + GIVEN.trust * priors
    return images[..., 0], powers


def scene(channels, sources, bins):
    random = np.random.default_rng(0)
    cells = random.standard_normal((channels + sources, FRAMES, 2 * bins), np.float32).view(np.complex64)
    return random, cells[:channels] + cells[channels], cells[channels:]


@pytest.mark.parametrize(("channels", "sources", "bins"), [(2, 2, 37), (3, 5, 3), (4, 3, 16)])
def test_images_follow_the_equations(channels, sources, bins):
    random, spectra, parts = scene(channels, sources, bins)
    presence, *told = random.uniform(0.1, 1, (3, sources, FRAMES)).astype(np.float32)
    told, memory = np.array(told) * np.float32([[[1]], [[0]]]), random.random((sources, 3, 3), np.float32)

    x, factor, steering, rest = whitened(spectra, parts)
    ratios = parts * parts.sum(axis=0).conj() + GIVEN.cancelling * np.abs(parts) ** 2
    ratios /= ratios.real.sum(axis=0)
    direct = steering * parts[..., None] + ratios[..., None] * rest
    filtered, powers = fitted(x, parts, presence, memory, 3)
    change = told[(np.arange(bins) >= 16) * 1].transpose(1, 2, 0)[..., None] * (filtered - direct)
    wanted = direct + change - (powers / powers.sum(axis=0))[..., None] * change.sum(axis=0)
    wanted = (factor @ wanted[..., None])[..., 0].transpose(0, 3, 1, 2)
    np.testing.assert_allclose(wanted.sum(axis=0), spectra, atol=1e-4)

    images, fit = np.zeros(wanted[1:].shape, np.complex64), {"presence": presence, "memory": memory}
    place(spectra, parts, range(bins), images, **fit, steps=3, told=told, band=16, ratios=True)
    np.testing.assert_allclose(images, wanted[:-1], atol=3e-3)
    np.testing.assert_allclose(parts[:-1], ratios[:-1], atol=1e-4)


def test_sides_are_summed_by_block_in_every_other_run_of_bins():
    _, spectra, parts = scene(3, 2, 45)
    kept, rest = np.r_[5:21, 37:45], whitened(spectra, parts)[3].transpose(2, 0, 1)
    cells = (
        rest * parts[:, None].conj(),
        np.abs(parts) ** 2,
        (np.abs(rest) ** 2).sum(axis=0) / 2 + GIVEN.faint,
    )
    for found, each in zip(sides(spectra, parts, range(5, 45), 2), cells, strict=True):
        np.testing.assert_allclose(found, np.add.reduceat(each[..., kept], STARTS, axis=-2), atol=1e-3)
