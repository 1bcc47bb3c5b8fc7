"""Charts as SVG, laid out in percent, so that they fit any width and their text keeps its size."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cmfsep.scoring.summary import Mean

Curves = Mapping[str, Mapping[float, float]]  # For each method, this maps a TMR to the score there.

MAX_DOTS = 150  # More dots than this in one strip would hide each other.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b38600", "#56a4d9", "#333333", "#7b4fb3")
_DASHES = ("none", "7 4", "2 3")  # Dashes tell methods apart once the colours run out.


class Strip(NamedTuple):
    """One method's row in a chart of spread."""

    values: Sequence[float]
    mean: Mean
    caption: str


class Axis:
    """From values to percent, with round numbers for ticks."""

    def __init__(self, values: Iterable[float]) -> None:
        ordered = sorted(values)
        pad = (ordered[-1] - ordered[0]) / 25 or 1
        self.low, self.high = ordered[0] - pad, ordered[-1] + pad
        least_step = (self.high - self.low) / 7
        decade = 10 ** math.floor(math.log10(least_step))
        step = next(n * decade for n in (1, 2, 5, 10) if n * decade >= least_step)
        self.ticks = [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]

    def across(self, value: float) -> str:
        return f"{self._percent(value):.2f}%"

    def down(self, value: float) -> str:
        return f"{100 - self._percent(value):.2f}%"

    def _percent(self, value: float) -> float:
        return 100 * min(max((value - self.low) / (self.high - self.low), 0), 1)


def spread(title: str, strips: Mapping[str, Strip], methods: Sequence[str], *, zero: bool) -> str:
    """For each method: a dot for each score, a box on the middle half, and the mean in its interval.

    zero: include zero in the axis, and mark it.
    """
    every = [value for strip in strips.values() for value in strip.values]
    axis = Axis([*every, 0] if zero else every)
    grid = "".join(_upright(axis, tick, "zero" if zero and tick == 0 else "grid") for tick in axis.ticks)
    parts = []
    for method, (values, mean, caption) in strips.items():
        low, median, high = map(float, np.quantile(values, [0.25, 0.5, 0.75]))
        shown = np.quantile(values, np.linspace(0, 1, min(len(values), MAX_DOTS)), method="nearest")
        # Multiples of the golden ratio keep neighbours apart, and the same in each run.
        marks = [
            f'<circle class="dot" cx="{axis.across(value)}" cy="{5 + 14 * (k * 0.618 % 1):.1f}" r="2.2"/>'
            for k, value in enumerate(shown)
        ]
        marks += [_line(axis.across(low), axis.across(high), "12", "12", "box")]
        marks += [_line(axis.across(median), axis.across(median), "2", "22", "median")]
        if mean.margin is not None:
            ends = axis.across(mean.value - mean.margin), axis.across(mean.value + mean.margin)
            marks += [_line(*ends, "29", "29", "interval")]
        marks += [f'<circle class="mean" cx="{axis.across(mean.value)}" cy="29" r="3.5"/>']
        parts.append(
            f'<div class="label"><span>{escape(method)}</span> <span>{escape(caption)}</span></div>'
            f'<svg height="35" role="img" aria-label="Spread" style="{_look(method, methods)}">'
            f"{grid}{''.join(marks)}</svg>"
        )
    return _figure(title, "".join(parts) + _scale(axis))


def lines(title: str, curves: Curves, methods: Sequence[str]) -> str:
    x = Axis(tmr for curve in curves.values() for tmr in curve)
    y = Axis(score for curve in curves.values() for score in curve.values())
    marks = [_upright(x, tick, "grid") for tick in x.ticks]
    for tick in y.ticks:
        marks += [_line("0", "100%", y.down(tick), y.down(tick), "grid")]
        marks += [f'<text x="-5" y="{y.down(tick)}" dy="4" text-anchor="end">{tick:zg}</text>']
    legend = []
    for method, curve in curves.items():
        points = [(x.across(tmr), y.down(score)) for tmr, score in sorted(curve.items())]
        own = [_line(a[0], b[0], a[1], b[1], "curve") for a, b in pairwise(points)]
        own += [f'<circle cx="{across}" cy="{down}" r="3"/>' for across, down in points]
        marks += [f'<g style="{_look(method, methods)}">{"".join(own)}</g>']
        key = f'<svg style="{_look(method, methods)}">{_line("0", "100%", "50%", "50%", "curve")}</svg>'
        legend.append(f"<span>{key}{escape(method)}</span>")
    plot = f'<svg height="220" role="img" aria-label="Score against TMR">{"".join(marks)}</svg>{_scale(x)}'
    return _figure(
        title, f'<div class="plot">{plot}<p>TMR (dB)</p></div><div class="legend">{"".join(legend)}</div>'
    )


def _figure(title: str, content: str) -> str:
    return f'<figure class="chart"><figcaption>{escape(title)}</figcaption>{content}</figure>'


def _look(method: str, methods: Sequence[str]) -> str:
    lap, place = divmod(methods.index(method), len(_COLOURS))
    return f"color:{_COLOURS[place]};--dashes:{_DASHES[lap % len(_DASHES)]}"


def _line(x1: str, x2: str, y1: str, y2: str, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1}" x2="{x2}" y1="{y1}" y2="{y2}"/>'


def _upright(axis: Axis, value: float, kind: str) -> str:
    return _line(axis.across(value), axis.across(value), "0", "100%", kind)


def _scale(axis: Axis) -> str:
    texts = (
        f'<text x="{axis.across(tick)}" y="14" text-anchor="middle">{tick:zg}</text>' for tick in axis.ticks
    )
    return f'<svg height="18" aria-hidden="true">{"".join(texts)}</svg>'
