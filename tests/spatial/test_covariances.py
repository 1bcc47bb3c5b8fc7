import numpy as np
import pytest

from cmfsep.kernels.position import improve, outer, wiener

BLOCK = 3


def planes(matrices):
    """(..., bins, channels, channels) as the kernels lay them out."""
    packed = np.tril(matrices.real) + np.tril(matrices.imag, -1).swapaxes(-1, -2)
    return np.ascontiguousarray(packed.reshape(*packed.shape[:-2], -1).swapaxes(-1, -2), np.float32)


@pytest.mark.parametrize(("channels", "sources", "bins"), [(2, 2, 19), (3, 5, 3), (4, 3, 16)])
def test_the_kernels_follow_the_equations(channels, sources, bins):
    random, frames = np.random.default_rng(0), 7
    spectra = random.standard_normal((channels, frames, 2 * bins), np.float32).view(np.complex64)
    roots = random.standard_normal((3, sources, bins, channels, 4 * channels)).view(complex)
    spatial = roots @ roots.conj().swapaxes(-1, -2)
    powers, priors = random.uniform(0.1, 2, (2, sources, frames, bins)).astype(np.float32)
    by_frame, by_cell = (random.random(shape, np.float32) for shape in ((sources, frames), (frames, bins)))

    own = powers[..., None, None] * spatial[np.arange(frames) // BLOCK].swapaxes(0, 1)
    inverse, x = np.linalg.inv(own.sum(axis=0)), spectra.transpose(1, 2, 0)[..., None]
    images = own @ inverse @ x
    wanted = ((inverse @ x).conj() * images).sum(axis=(3, 4)).real
    stepped = 0.8 * powers * wanted / np.trace(own @ inverse, axis1=3, axis2=4).real + 0.2 * priors
    second = images @ images.conj().swapaxes(3, 4) + own - own @ inverse @ own
    second *= (powers / powers.sum(axis=0) ** 2 * by_frame[:, :, None] * by_cell)[..., None, None]
    moments = np.add.reduceat(second, np.arange(0, frames, BLOCK), axis=1).swapaxes(0, 1)

    model = spectra, planes(spatial), powers, BLOCK
    np.testing.assert_allclose(wiener(*model), images[..., 0].transpose(0, 3, 1, 2), atol=1e-4)
    found = improve(*model, priors=priors, trust=0.2, frame_weights=by_frame, cell_weights=by_cell)
    np.testing.assert_allclose(found, planes(moments), atol=1e-4)
    np.testing.assert_allclose(powers, stepped, atol=1e-4)
    np.testing.assert_allclose(outer(spectra).swapaxes(0, 1), planes(x @ x.conj().swapaxes(2, 3)), atol=1e-5)
