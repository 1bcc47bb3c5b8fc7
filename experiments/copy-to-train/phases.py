"""How far Kameoka's phases move, and what its start, sparsity, steps and active bases are worth.

Usage: phases.py TALKER+TALKER..., each a folder with train.flac and test-1.flac. Prints a Markdown table.
This looks inside the model, so unlike the experiment it calls cmfsep's internals.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import soxr

import cmfsep
from cmfsep.arrays import Complex, Real, power, shares
from cmfsep.audio import read_audio
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import BUDGETS
from cmfsep.core.magnitude.models import fit_weights
from cmfsep.core.magnitude.weights import Weights, combine
from cmfsep.core.phase import free, kameoka
from cmfsep.core.solver import PENALTY
from cmfsep.dsp.stft import Stft
from cmfsep.separation.enrolment import common_grid, prepare
from cmfsep.system.threads import Threads

RATE = 16_000
PART = slice(RATE, 4 * RATE)  # of each test clip
STFT, THREADS = Stft(1024), Threads()
BUDGET = replace(BUDGETS["normal"], literal=True)


class Mixture:
    """Two talkers at 0 dB, and their literal copies. Each model gives (talkers, frames, bins)."""

    def __init__(self, folders: list[str]) -> None:
        bases = [cmfsep.train(read(f"{folder}/train.flac"), RATE) for folder in folders]
        self.grid = common_grid(bases, STFT, RATE)
        self.sources = [prepare(each, self.grid, BUDGET, THREADS, voice=True) for each in bases]
        self.references = np.array(cmfsep.mix(*(read(f"{one}/test-1.flac")[PART] for one in folders))[1])
        self.truth = STFT.analyse(self.references)
        self.spectrum = self.truth.sum(axis=0)
        self.euclidean = self._weigh(PENALTY, BUDGET.steps)

    def _weigh(self, sparsity: float, steps: int) -> tuple[Real, Weights]:
        dictionary = Dictionary(self.grid, self.sources, penalty=sparsity, euclidean=True)
        target = self.grid.detail.pool(np.abs(self.spectrum))
        return dictionary.spectra, fit_weights(dictionary, target, replace(BUDGET, steps=steps), THREADS)

    def nmf(self, sparsity: float = 1, steps: int = 60, *, mask: bool = False) -> Complex:
        spectra, weights = self._weigh(sparsity, steps)
        magnitudes = self.grid.detail.spread(combine(weights, spectra, THREADS))
        return shares(magnitudes) * self.spectrum if mask else magnitudes * phase_of(self.spectrum)

    def cmf(
        self,
        start: str = "turned",
        sparsity: float = kameoka.SPARSITY,
        steps: int = 10,
        active: int = free.ACTIVE,
    ) -> Complex:
        spectra, weights = self.euclidean
        kept = free.strongest(weights, active)
        parts = []
        for block in kameoka.blocks(len(self.spectrum), kept.chosen.shape[1], self.grid.bins):
            spectrum, bases = self.spectrum[block], self.grid.detail.spread(spectra[kept.chosen[block]])
            values, phases = kameoka.start(spectrum, kept.values[block], kameoka.TURN * (start == "turned"))
            if start == "random":
                phases *= np.exp(2j * np.pi * np.random.default_rng(0).random(phases.shape[1:]))
            elif start == "true":
                for columns, truth in zip(kept.columns(), self.truth, strict=True):
                    phases[:, columns] = phase_of(truth[block, None])
            parts.append(kameoka.fit(spectrum, bases, values, phases, kept.columns(), steps, sparsity))
        return np.concatenate(parts, axis=1)

    def measure(self, parts: Complex) -> list[float]:
        """SI-SDR, degrees from the mixture's phase and from the true one, and the share left unexplained."""
        stems = STFT.synthesise(parts, self.references.shape[1])
        scores = cmfsep.evaluate(
            *(dict(zip("ab", x, strict=True)) for x in (stems, self.references)), RATE, bss=False
        )
        weights = power(self.truth)
        return [
            np.mean([score.si_sdr for score in scores.values()]),
            *(
                np.average(abs(np.angle(parts * to.conj(), deg=True)), weights=weights)
                for to in (self.spectrum, self.truth)
            ),
            100 * power(self.spectrum - parts.sum(axis=0)).sum() / power(self.spectrum).sum(),
        ]


def read(path: str) -> Real:
    audio, rate = read_audio(path)
    return soxr.resample(audio[:, 0], rate, RATE)


def phase_of(spectrum: Complex) -> Complex:
    return np.exp(1j * np.angle(spectrum))


MODELS: dict[str, Callable[[Mixture], Complex]] = {
    "NMF, as in the experiment": Mixture.nmf,
    "NMF, at CMF's start": partial(Mixture.nmf, sparsity=PENALTY, steps=BUDGET.steps),
    "NMF, as a mask on the mixture": partial(Mixture.nmf, mask=True),
    "CMF, as in the experiment": Mixture.cmf,
    **{f"CMF from {s} phases": partial(Mixture.cmf, start=s) for s in ("mixture", "random", "true")},
    **{f"CMF, sparsity {n:g}": partial(Mixture.cmf, sparsity=n) for n in (0, 0.1)},
    **{f"CMF, {n} steps": partial(Mixture.cmf, steps=n) for n in (3, 100)},
    **{f"CMF, {n} active bases": partial(Mixture.cmf, active=n) for n in (8, 64)},
}

if __name__ == "__main__":
    mixtures = [Mixture(pair.split("+")) for pair in sys.argv[1:]] or sys.exit(__doc__)
    print("| Model | SI-SDR, dB | From the mixture's phase, ° | From the true phase, ° | Unexplained, % |")
    print("|---" + "|--:" * 4 + "|")
    for name, model in MODELS.items():
        figures = np.mean([mixture.measure(model(mixture)) for mixture in mixtures], axis=0)
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)
