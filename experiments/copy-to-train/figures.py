"""Draw the paper's figure 2, 3 or 4. Usage: figures.py NUMBER OUT.png SCORES.jsonl..."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from results import Estimate, Results

from cmfsep import plots
from cmfsep.system.outputs import atomic_outputs

TMR = "Target-to-masker ratio (dB)"


def copy_over_factorise(panel: Any, results: Results) -> None:
    ranks = results.ranks("kameoka")
    series = {
        label: [results.improvement(f"{model}-copy", f"{model}-{rank}") for rank in ranks]
        for label, model in (("NMF", "nmf"), ("Kameoka's CMF", "kameoka"))
        if set(ranks) <= set(results.ranks(model))
    }
    bars(panel, [str(rank) for rank in ranks], series)
    panel.set(title=f"Copy-to-train over factorize-to-train: {' and '.join(series)}", ylabel=gain(results))
    panel.set_xlabel("Factorised bases a talker")


def against_the_mixture(panel: Any, results: Results) -> None:
    series = {}
    for label, method, clean in (
        ("Unprocessed", "mixture", "clean"),
        ("Kameoka's CMF, copy-to-train", "kameoka-copy", "clean-kameoka-copy"),
        ("cmfsep without its network", "uncorrected", "clean-uncorrected"),
        ("cmfsep's default", "default", "clean-default"),
    ):
        series[label] = [results.where(tmr=tmr).level(method) for tmr in results.tmrs]
        if results.in_words:  # in dB, clean speech is off the scale
            series[label].append(results.level(clean))
    bars(panel, [f"{tmr:g}" for tmr in results.tmrs] + ["Clean"] * results.in_words, series)
    panel.set(title="Before and after separation", xlabel=TMR)
    panel.set(
        **{"ylabel": "Words correct (%)", "ylim": (0, 102)} if results.in_words else {"ylabel": "SI-SDR (dB)"}
    )


def cmf_over_nmf(panel: Any, results: Results) -> None:
    gains = [results.where(tmr=tmr).improvement("kameoka-copy", "nmf-copy") for tmr in results.tmrs]
    bars(panel, [f"{tmr:g}" for tmr in results.tmrs], {"Kameoka's CMF": gains})
    panel.set(title="CMF over NMF, both with copy-to-train", xlabel=TMR, ylabel=gain(results))


def gain(results: Results) -> str:
    return "Relative gain in words correct (%)" if results.in_words else "Gain in SI-SDR (dB)"


def bars(panel: Any, ticks: Sequence[str], series: dict[str, list[Estimate]]) -> None:
    """Grouped bars, with their 95% intervals as whiskers."""
    places, width = np.arange(len(ticks)), 0.8 / len(series)
    for number, (label, estimates) in enumerate(series.items()):
        values, margins = np.array(estimates).T
        whiskers = np.where(np.isfinite(margins), margins, np.nan)
        panel.bar(places + (number + 0.5) * width - 0.4, values, width, yerr=whiskers, capsize=3, label=label)
    panel.set_xticks(places, ticks)
    panel.set_xlim(-0.6, len(ticks) - 0.4)
    panel.axhline(0, color="black", linewidth=0.8)
    panel.grid(axis="y", alpha=0.3)
    panel.set_axisbelow(True)
    if len(series) > 1:
        panel.figure.legend(loc="outside lower center", ncols=2, frameon=False)


FIGURES = {"2": copy_over_factorise, "3": against_the_mixture, "4": cmf_over_nmf}

if __name__ == "__main__":
    number, output, *scores = sys.argv[1:]
    figure = plots.new_figure(7, 4)
    FIGURES[number](figure.subplots(), Results.read(scores)[0])
    with atomic_outputs([output]) as (picture,):
        plots.save(figure, picture)
