"""Nonstationary noise bases: free NMF bases for what no sample explains, learned once from the recording."""

import numpy as np

from cmfsep.arrays import Real, norms
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import BUDGETS
from cmfsep.core.magnitude import nmf
from cmfsep.core.magnitude.models import fit_weights, hellinger
from cmfsep.core.magnitude.weights import combine
from cmfsep.dsp.levels import bang_gains
from cmfsep.system.threads import Threads

RANK = 24
NMF_STEPS = 15
# This many bases of each known source are enough to find what none of them explains.
MAX_KNOWN_BASES = 1500


def learn_noise_bases(noise: Real, known: Dictionary | None, threads: Threads) -> Real:
    """Learn RANK bases for the part of the noise that the known sources do not explain.

    noise: (frames, detail bands), what the mask estimator took for noise. known: the noises with samples.
    """
    if known:
        # A frame counts by how badly the known noises fit it, or the free bases would learn them again.
        rough = known.thinned(MAX_KNOWN_BASES)
        weights = fit_weights(rough, noise, BUDGETS["fast"], threads)
        model = combine(weights, rough.spectra, threads).sum(axis=0)
        error = hellinger(noise, model) + 1e-6
        novelty = (error / np.quantile(error, 0.3) - 1).clip(0.05, 1)
        noise = np.maximum(noise - model / 2, 0) * novelty[:, None]
    levels = norms(noise)
    noise = noise * (bang_gains(levels) / np.quantile(levels, 0.9))[:, None]
    return nmf.factorise(noise, RANK, steps=NMF_STEPS, sparsity=1.5)[0]
