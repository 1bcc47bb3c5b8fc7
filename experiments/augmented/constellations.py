"""Section 6.1: how many symbols of a random 100 × 100 matrix does each model get wrong?"""

from pathlib import Path

import numpy as np

from cmfsep import factorize, plots
from cmfsep.factorization.augmented import FactorModel

CONSTELLATIONS = {"circular": [1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], "noncircular": [1 + 1j, -1 - 1j]}
RANK_PER_LAMBDA: dict[FactorModel, int] = {"cmf": 3, "acmf": 2, "rcmf": 4}  # as many numbers in each
LAMBDAS = range(1, 11)
SIZE = 100
MATRICES = 20


def error_rate(constellation: str, model: FactorModel, lam: int) -> float:
    """The percentage of entries whose estimate lies nearest to a wrong symbol."""
    symbols = np.array(CONSTELLATIONS[constellation])
    wrong = []
    for matrix in np.random.default_rng(0).choice(symbols, (MATRICES, SIZE, SIZE)):
        estimate = factorize(matrix, model=model, rank=RANK_PER_LAMBDA[model] * lam).reconstruct()
        wrong.append(symbols[np.abs(estimate[..., None] - symbols).argmin(axis=-1)] != matrix)
    return 100 * float(np.mean(wrong))


def run(folder: Path) -> str:
    """Draw the figure and return the table."""
    figure = plots.new_figure(8, 3)
    lines = [
        f"| Errors, % | {' | '.join(f'λ = {lam}' for lam in LAMBDAS)} |",
        "|---" * (len(LAMBDAS) + 1) + "|",
    ]
    for panel, constellation in zip(figure.subplots(1, 2, sharey=True), CONSTELLATIONS, strict=True):
        for (model, step), style in zip(RANK_PER_LAMBDA.items(), ["o-", "s-", "x--"], strict=True):
            rates = [error_rate(constellation, model, lam) for lam in LAMBDAS]
            panel.plot(LAMBDAS, rates, style, label=f"{model.upper()}, J = {step}λ", markersize=5)
            lines.append(f"| {constellation}, {model.upper()} | {' | '.join(f'{r:.1f}' for r in rates)} |")
        panel.set(title=constellation.capitalize(), xlabel="λ", xticks=LAMBDAS, ylim=(0, 65))
        panel.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Wrong symbols (%)")
    figure.axes[1].legend(frameon=False)
    plots.save(figure, folder / "constellations.png")
    return "\n".join(lines)
