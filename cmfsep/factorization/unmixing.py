"""Choose, among the factorisations that fit equally well, the one whose sources have the sparsest spectra.

Section 6.2 of `augmented`'s paper minimises Σ log(1 + P) over the power spectra P of the sources, the real
rows of the weights. Alone, that would shrink every source to zero or make them all the sparsest one.
So the rows of X are held uncorrelated and of unit power, which leaves a rotation to be found, and P is
scaled so that white noise has 1 in every bin.
"""

from itertools import combinations

import numpy as np

from cmfsep.factorization.real_form import Matrix

Move = list[tuple[int, int]]  # These pairs of sources are all rotated by the same angle.

FRAME = 1 << 15  # A recording of more samples than this gets the mean spectrum of its frames.
MAX_ENTRIES = 1 << 19  # This bounds the size of the cross-spectra, so six sources or more get shorter frames.
SILENT = 1e-12  # A row under this share of the strongest one's amplitude is rounding noise.
MAX_SWEEPS = 20  # A sweep makes every move once.
SWEEP_TOLERANCE = 1e-4  # The search ends when a sweep lowers the criterion by less than this share.
SETTLED_RADIANS = 1e-6  # An angle is final once an update changes it by less than this.


def unmix(bases: Matrix, weights: Matrix, *, paired: bool) -> None:
    """Turn real bases and uncorrelated weights, in place, to the sparsest sources; the loudest comes first.

    The product stays the same and the bases keep unit norm. With `paired` the weights are in turn the real
    and imaginary parts of complex rows, and stay so: only complex-linear mixing is allowed, as in cmf.
    """
    parts = 2 if paired else 1
    levels = np.sqrt(np.einsum("jt,jt->j", weights, weights).reshape(-1, parts).mean(axis=1))
    live = np.repeat(levels > SILENT * levels.max(), parts)
    if not live.any():
        return
    levels = np.repeat(levels, parts)[live] / np.sqrt(weights.shape[1])
    spectra = cross_spectra(weights, live) / np.outer(levels, levels)[:, :, None]
    rotation = sparsest_rotation(spectra, moves(len(levels), paired=paired))

    turned = (bases[:, live] * levels) @ rotation.T
    gains = np.linalg.norm(turned, axis=0)
    # The real and imaginary parts of a complex row stay together, and take the same sign.
    loudest_first = np.argsort(-gains[::parts], kind="stable")
    order = np.arange(len(gains)).reshape(-1, parts)[loudest_first].ravel()
    # A source has the polarity that it has in the channel where it is loudest.
    peaks = turned[np.abs(turned).argmax(axis=0), np.arange(len(gains))]
    gains *= np.repeat(np.sign(peaks[::parts]), parts)
    bases[:, live] = (turned / gains)[:, order]
    mixing = (gains[:, None] * rotation / levels)[order]
    for start in range(0, weights.shape[1], FRAME):
        block = weights[:, start : start + FRAME]
        block[live] = mixing @ block[live]


def cross_spectra(weights: Matrix, live: Matrix) -> Matrix:
    """The live rows' real cross-spectra C, (sources, sources, bins). A mix w has the spectrum wᵀ C w."""
    count, samples = int(live.sum()), weights.shape[1]
    frame = min(FRAME, 1 << (MAX_ENTRIES // count**2).bit_length(), samples)
    total = np.zeros((frame // 2 + 1, count, count))
    for start in range(0, samples, 16 * frame):
        block = weights[live, start : start + 16 * frame]
        frames = np.pad(block, ((0, 0), (0, -block.shape[1] % frame))).reshape(count, -1, frame)
        # With complex numbers viewed as pairs of reals, a real product gives the real part of X Xᴴ.
        bins = np.ascontiguousarray(np.fft.rfft(frames).transpose(2, 0, 1)).view(np.float64)
        total += bins @ bins.transpose(0, 2, 1)
    return np.ascontiguousarray(total.transpose(1, 2, 0) / samples)


def moves(sources: int, *, paired: bool) -> list[Move]:
    """Plane rotations that together reach every real rotation or, if `paired`, every unitary matrix."""
    if not paired:
        return [[pair] for pair in combinations(range(sources), 2)]
    real_parts = range(0, sources, 2)
    found = [[(k, k + 1)] for k in real_parts]  # These moves turn the phase of one complex row.
    for k, m in combinations(real_parts, 2):
        found += [[(k, m), (k + 1, m + 1)], [(k, m + 1), (m, k + 1)]]
    return found


def sparsest_rotation(spectra: Matrix, allowed: list[Move]) -> Matrix:
    """Make each move by its best angle until that stops helping (Jacobi's method). Turns `spectra` too."""
    rotation = np.eye(len(spectra))
    for _ in range(MAX_SWEEPS):
        before = criterion(spectra)
        for move in allowed:
            angle = best_angle(spectra, move)
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            for pair in map(list, move):
                rotation[pair] = turn @ rotation[pair]
                spectra[pair] = np.tensordot(turn, spectra[pair], 1)
                spectra[:, pair] = turn @ spectra[:, pair]
        if criterion(spectra) >= (1 - SWEEP_TOLERANCE) * before:
            break
    return rotation


def criterion(spectra: Matrix) -> float:
    return float(np.log1p(np.diagonal(spectra)).sum())


def best_angle(spectra: Matrix, move: Move) -> float:
    """Turning a pair by θ makes its two values of 1 + P equal to mean × (1 ± u), u = d cos 2θ + c sin 2θ.

    So the angle minimises Σ log(1 − u²). A coarse search finds the right valley. The logarithm lies under
    its tangent, so maximising a weighted sum of u², which has a closed form, then goes down that valley.
    """
    p, q = np.transpose(move)
    mean = 1 + (spectra[p, p] + spectra[q, q]).ravel() / 2
    d = (spectra[p, p] - spectra[q, q]).ravel() / (2 * mean)
    c = spectra[p, q].ravel() / mean

    def slack(angle: float) -> Matrix:
        values: Matrix = 1 - (d * np.cos(2 * angle) + c * np.sin(2 * angle)) ** 2
        return values

    angle: float = min(np.arange(-4, 4) * np.pi / 16, key=lambda angle: np.log(slack(angle)).sum())
    difference, product = d * d - c * c, 2 * d * c
    for _ in range(30):
        emphasis = 1 / slack(angle)
        previous, angle = angle, float(np.arctan2(emphasis @ product, emphasis @ difference)) / 4
        if abs(angle - previous) < SETTLED_RADIANS:
            break
    return angle
