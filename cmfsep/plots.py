"""Pictures of audio, turns and bases. Only the drawing itself needs the plot extra."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cmfsep.audio.recording import Block, RecordingPart
from cmfsep.errors import import_extra
from cmfsep.progress import Progress
from cmfsep.turns import Turn

Destination = str | Path | BinaryIO

COLUMNS = 1200  # A picture is about this many pixels wide, so more columns would not show.
RANGE_DB = 70  # The colours span this much under the loudest cell.
WINDOW_SECONDS = 0.032  # This resolves the harmonics of a voice.
_DPI = 110
_FLOOR = 1e-100  # This keeps the logarithm of silence finite.


class PooledSpectrogram:
    """The power of `length` samples, averaged into at most COLUMNS columns as its blocks arrive."""

    def __init__(self, rate: int, length: int) -> None:
        self.rate, self.length = rate, length
        size = 1 << max(4, round(np.log2(WINDOW_SECONDS * rate)))
        self._window = np.hanning(size + 1)[:-1]
        self._hop = min(max(length // COLUMNS, size // 8), size // 2)
        self._frames = max(1, math.ceil(length / self._hop))
        self._power = np.zeros((min(self._frames, COLUMNS), size // 2 + 1))
        self._counts = np.zeros(len(self._power))
        self._pending: NDArray[np.floating] | None = None
        self._received = self._done = 0

    def add(self, block: Block) -> None:
        """Take the next samples, of shape (samples,) or (samples, channels)."""
        block = block[:, None] if block.ndim == 1 else block
        size = len(self._window)
        # Half a window of silence at each end centres frame n on sample n × hop.
        margin = np.zeros((size // 2, block.shape[1]))
        parts: list[NDArray[np.floating]] = [margin if self._pending is None else self._pending, block]
        self._received += len(block)
        if self._received >= self.length:
            parts.append(margin)
        audio = np.concatenate(parts)
        count = max(0, min((len(audio) - size) // self._hop + 1, self._frames - self._done))
        if count:
            frames = sliding_window_view(audio, size, axis=0)[:: self._hop][:count]
            # Channels add as powers, so that antiphase does not cancel.
            power = np.mean(np.abs(np.fft.rfft(frames * self._window)) ** 2, axis=1)
            columns = np.arange(self._done, self._done + count) * len(self._power) // self._frames
            columns, starts, counts = np.unique(columns, return_index=True, return_counts=True)
            self._power[columns] += np.add.reduceat(power, starts)
            self._counts[columns] += counts
        self._done += count
        self._pending = audio[count * self._hop :].copy()

    def decibels(self) -> NDArray[np.float64]:
        """Shape (bins, columns). A full-scale sine reads 0 dB."""
        power = self._power.T / np.maximum(self._counts, 1) / (self._window.sum() / 2) ** 2
        return np.asarray(10 * np.log10(power + _FLOOR))


class SeparationPlot:
    """The spectrograms of a part of a mixture and of its tracks as they are written, under the turns."""

    def __init__(self, part: RecordingPart, names: Sequence[str], turns: Sequence[Turn]) -> None:
        self._part, self._turns = part, turns
        self._tracks = {name: PooledSpectrogram(part.rate, part.length) for name in names}

    def add(self, tracks: Sequence[Block]) -> None:
        for spectrogram, track in zip(self._tracks.values(), tracks, strict=True):
            spectrogram.add(track)

    def save(self, path: Destination, progress: Progress) -> None:
        part, done = self._part, 0
        mixture = PooledSpectrogram(part.rate, part.length)
        for block in part.blocks():
            mixture.add(block)
            done += len(block)
            progress(done / part.length)
        panels = {f"Mixture: {Path(part.name).name}": mixture, **self._tracks}
        save_spectrograms(panels, path, self._turns, part.first / part.rate)


def require() -> None:
    """Fail now, and not after long work, if the plot extra is missing."""
    import_extra("matplotlib", "plot")


def save_spectrograms(
    spectrograms: Mapping[str, PooledSpectrogram],
    path: Destination,
    turns: Sequence[Turn] = (),
    start: float = 0,
) -> None:
    """Write a PNG with one titled panel for each spectrogram, all on one colour scale, under any turns.

    start: the time of the spectrograms' first sample, on the turns' clock.
    """
    speaking = {turn.name for turn in turns}
    talkers = [name for name in spectrograms if name in speaking]
    heights = [1.9] * len(spectrograms)
    if talkers:
        heights.insert(0, 0.35 + 0.25 * len(talkers))
    figure = new_figure(10, 0.5 + sum(heights))
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    if talkers:
        _draw_turns(panels[0], turns, talkers)
        panels = panels[1:]
    top = max(spectrogram.decibels().max() for spectrogram in spectrograms.values())
    for panel, (title, spectrogram) in zip(panels, spectrograms.items(), strict=True):
        seconds = spectrogram.length / spectrogram.rate
        image = _draw(panel, spectrogram.decibels(), seconds, spectrogram.rate, top, start)
        panel.set_title(_literal(title), loc="left")
    panels[-1].set(xlabel="Time (s)", xlim=(start, start + seconds))
    figure.colorbar(image, ax=panels, label="dB", aspect=12 * len(panels), pad=0.015)
    save(figure, path)


def save_thumbnail(spectrogram: PooledSpectrogram, top: float, path: Destination) -> None:
    """Write one untitled panel as a small JPEG, with `top` dB as its brightest colour."""
    # The margins are fixed, because automatic layout would take most of the time of a page of thumbnails.
    figure = new_figure(5, 1.7, layout=None)
    panel = figure.add_axes((0.1, 0.16, 0.86, 0.79))
    _draw(panel, spectrogram.decibels(), spectrogram.length / spectrogram.rate, spectrogram.rate, top)
    panel.xaxis.set_major_formatter("{x:g} s")
    save(figure, path, "jpeg")


def save_bases(spectra: NDArray[np.floating], rate: int, title: str, path: Destination) -> None:
    """Write a PNG of magnitude spectra of shape (bases, bins), side by side and each at its own peak."""
    shown = np.abs(spectra[:: math.ceil(len(spectra) / (4 * COLUMNS))]).astype(np.float64)
    decibels = 20 * np.log10(shown / (shown.max(axis=1, keepdims=True) + _FLOOR) + _FLOOR)
    figure = new_figure(10, 4)
    panel = figure.subplots()
    image = _draw(panel, decibels.T, len(spectra), rate, 0)
    panel.set_title(_literal(title), loc="left")
    panel.set_xlabel("Basis")
    panel.locator_params(axis="x", integer=True)
    figure.colorbar(image, label="dB under each basis's peak", pad=0.015)
    save(figure, path)


def new_figure(width: float, height: float, layout: str | None = "constrained") -> Any:
    """A Matplotlib figure, sized in inches, that needs no display and leaves pyplot's state alone."""
    return import_extra("matplotlib.figure", "plot").Figure((width, height), dpi=_DPI, layout=layout)


def save(figure: Any, path: Destination, format: str = "png") -> None:
    with warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(path, format=format)


def _draw_turns(panel: Any, turns: Sequence[Turn], talkers: Sequence[str]) -> None:
    for row, talker in enumerate(talkers):
        bars = [(start, end - start) for start, end, name in turns if name == talker]
        panel.broken_barh(bars, (row - 0.4, 0.8), facecolor=f"C{row}")
    panel.set_yticks(range(len(talkers)), [_literal(talker[:20]) for talker in talkers])
    panel.set_ylim(len(talkers) - 0.5, -0.5)
    panel.set_title("Who speaks when", loc="left")


def _draw(
    panel: Any, decibels: NDArray[np.float64], width: float, rate: int, top: float, start: float = 0
) -> Any:
    top = max(top, 10 * np.log10(_FLOOR) + RANGE_DB)  # A picture of pure silence must be dark.
    panel.set_ylabel("kHz")
    return panel.imshow(
        np.maximum(decibels, top - RANGE_DB),
        origin="lower",
        aspect="auto",
        extent=(start, start + width, 0, rate / 2000),
        cmap="magma",
        vmin=top - RANGE_DB,
        vmax=top,
    )


def _literal(name: str) -> str:
    """Escape a name, so that Matplotlib neither reads it as mathematics nor fails on invalid UTF-8."""
    return name.encode(errors="replace").decode().replace("$", r"\$")
