"""Learned phase."""

import numpy as np

from cmfsep.core import kernels
from cmfsep.core.arrays import TINY, Complex, Indices, Real, largest, power, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.stft import Stft
from cmfsep.core.weights import Weights

DELAY_STEP = 0.375e-3
SUBSTEPS = 6
NEIGHBOURS = (-2, -1, 1, 2)
PASSED = 8
PASSED_WEIGHT = 0.5
LEAK = 0.3
TRUST = 0.4
EMPH_TOTAL = 1.0
EMPH_SHARE = 0.5
PRIOR_POWER = 0.5
SHARPNESS = 15.0
PRIOR = 3.0
CONF_POWER = 1.0
NOISE_POWER = 1.2
UNMODELLED = 1.0
MISFIT = 0.0
FREE_SHARE = 0.5
SOLVES = 2
FOCUS = 0.5
BOOST = 1.1
MODEL_SHARE = 0.8
SHARE_POWER = 1.7
MOMENTUM = 0.1
POLARITY = 1
LAST_TRUST = 0.0
CONF_SHARE = 0.0


def planes(spectrum: Complex) -> Real:
    return np.stack([spectrum.real, spectrum.imag], axis=-2)


class LearnedPhase:
    def __init__(self, dictionary: Dictionary, mixture: Complex, models, budget: Budget, threads: kernels.Threads) -> None:
        self.dictionary, self.mixture, self.budget, self.threads = dictionary, mixture, budget, threads
        grid = dictionary.grid
        self.estimates = shares(models**2) * mixture
        self.stft = Stft.holding(grid.low + 8)
        self.sources = [j for j, links in enumerate(dictionary.links) if links.size]
        radians = 2 * np.pi * np.arange(grid.low) * grid.spacing * DELAY_STEP
        angles = np.outer(radians, np.arange(kernels.LANES))
        self.cosines, self.sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        reach = (kernels.LANES - 1) * SUBSTEPS
        ramps = planes(np.exp(-1j * np.outer(np.arange(-reach, reach + 1) / SUBSTEPS, radians)).astype(np.complex64))
        self.ramps = np.concatenate([ramps, -ramps])
        self.polarity: dict[int, int] = {}
        self.used: dict[int, tuple[Indices, Real]] = {}

    def candidates(self, j, weights, count):
        columns = weights.columns()[j]
        links = self.dictionary.links[j]
        values = weights.values[:, columns]
        best = largest(values, -(-count // links.shape[1]))
        rows = links[np.take_along_axis(weights.chosen[:, columns], best, 1) - self.dictionary.starts[j]]
        prior = np.repeat(np.take_along_axis(values, best, 1), links.shape[1], axis=1)
        padding = ((0, 0), (0, -prior.shape[1] % 4 + max(0, count - prior.shape[1]) // 4 * 4))
        return np.pad(rows.reshape(prior.shape), padding), shares(np.pad(prior, padding), axis=1)

    def align(self, target, emphasis, rows):
        delays, matches = np.empty((2, *rows.shape), np.float32)
        self.threads.run(
            kernels.align, [planes(target), emphasis, rows, delays, matches],
            rows.shape[1], self.dictionary.atoms, target.shape[1], self.cosines, self.sines,
        )
        return delays, matches

    def improve(self, weights, models, rounds):
        estimates = self.estimates
        X = self.mixture
        cands = {j: self.candidates(j, weights, self.budget.candidates) for j in self.sources}
        unph = [j for j in range(len(models)) if j not in self.sources]
        models = models + np.float32(1e-9)
        for _ in range(rounds):
            Y = models
            if self.used or LAST_TRUST:
                Y = models * (np.abs(estimates) / models + np.float32(0.1)) ** np.float32(TRUST)
            P = Y * Y
            tot = P.sum(0)
            m = P / tot
            mean = tot.mean(1, keepdims=True)
            tot = tot / mean
            base = tot ** np.float32(-EMPH_TOTAL / 2)
            noise = tot ** np.float32(NOISE_POWER / 2)
            for j in unph:
                noise += np.float32(UNMODELLED) * P[j] / mean
            R, DL, PV, CF = [], [], [], []
            for j in self.sources:
                rows, prior = cands[j]
                z = (estimates[j] + np.float32(LEAK) * (X - estimates[j])) / np.sqrt(mean)
                q = base * m[j] ** np.float32(EMPH_SHARE)
                if j not in self.polarity:
                    sub = np.ascontiguousarray(rows[::4])
                    votes = [self.align(s * z[::4], q[::4].copy(), sub)[1].max(1) @ np.sqrt(P[j, ::4].sum(1)) for s in (1, -1)]
                    self.polarity[j] = 1 if votes[0] >= votes[1] or not POLARITY else -1
                if j in self.used:
                    r0, u = self.used[j]
                    rows = np.concatenate([rows, *(np.roll(r0, s, 0) + s for s in NEIGHBOURS)], 1).clip(0, len(self.dictionary.atoms) - 1)
                    prior = np.concatenate([prior, *(np.roll(u, s, 0) for s in NEIGHBOURS)], 1)
                delays, rho = self.align(self.polarity[j] * z, q, rows)
                pv = prior ** np.float32(PRIOR_POWER) * np.exp(np.float32(SHARPNESS) * (rho - rho.max(1, keepdims=True)))
                best = largest(pv, self.budget.atoms)
                pv, rho, rows, delays = (np.take_along_axis(a, best, 1) for a in (pv, rho, rows, delays))
                pv = shares(pv, 1)
                conf = (pv * rho).sum(1, keepdims=True).clip(1e-3, 1)
                CF.append(conf)
                if MISFIT:
                    noise += np.float32(MISFIT) * (1 - conf) * P[j] / mean
                PV.append(pv * (np.float32(PRIOR) * conf ** np.float32(CONF_POWER) * P[j].sum(1, keepdims=True) / mean))
                R.append(rows)
                DL.append(np.rint((delays + (kernels.LANES - 1)) * SUBSTEPS).astype(np.int32) + (len(self.ramps) // 2 if self.polarity[j] < 0 else 0))
            rows, delays, variances = (np.stack(a, 1) for a in (R, DL, PV))
            gains = np.empty_like(variances)
            parts = np.empty((len(X), len(R), 2, X.shape[1]), np.float32)
            self.threads.run(
                kernels.project, [planes(X / np.sqrt(mean)), 1 / np.sqrt(noise + np.float32(1e-4)), rows, delays, variances, gains, parts],
                len(R), rows.shape[2], self.dictionary.atoms, X.shape[1], self.ramps, SOLVES, FOCUS,
            )
            for i, j in enumerate(self.sources):
                best = largest(gains[:, i], PASSED)
                u = shares(np.maximum(np.take_along_axis(gains[:, i], best, 1), 0), 1)
                self.used[j] = np.take_along_axis(rows[:, i], best, 1), u * np.float32(PASSED_WEIGHT)
            mu = np.zeros_like(estimates)
            c = (parts[:, :, 0] + 1j * parts[:, :, 1]).transpose(1, 0, 2) * (np.float32(BOOST) * np.sqrt(mean))
            mu[self.sources] = self.threads.map(self.stft.make_consistent, list(c))
            V = P * np.float32(1 - MODEL_SHARE) + np.float32(MODEL_SHARE) * power(mu)
            V[unph] = P[unph] * np.float32(FREE_SHARE)
            if CONF_SHARE:
                for j, conf in zip(self.sources, CF):
                    V[j] *= (1.05 - conf) ** np.float32(CONF_SHARE)
            new = mu + shares(V ** np.float32(SHARE_POWER / 2)) * (X - mu.sum(0))
            estimates = new + np.float32(MOMENTUM) * (new - estimates)
        self.estimates, self.waveforms = estimates, mu[self.sources]
