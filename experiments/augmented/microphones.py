"""Section 6.2, simulated: two loudspeakers, a tone each, face a line of 16 microphones in free field."""

from pathlib import Path

import numpy as np

from cmfsep import factorize, plots
from cmfsep.factorization.augmented import FactorModel
from cmfsep.factorization.real_form import Matrix
from cmfsep.factorization.result import Factorization

RATE = 44_100
TONES = np.array([441, 1764])  # Hz; the recording lasts a second, so these are their FFT bins too
SPEAKERS = np.array([-0.15, 0.15])  # metres along the line
MICROPHONES = 0.03 * (np.arange(16) - 7.5)
DISTANCE = 0.4
SPEED_OF_SOUND = 343
RUNS: list[tuple[FactorModel, int]] = [("acmf", 1), ("cmf", 1), ("cmf", 2), ("acmf", 2)]
SHOWN = slice(0, 250)


def record(*, delays: bool) -> Matrix:
    """(samples, channels). Amplitude falls with distance, and with `delays` sound takes time to arrive."""
    paths = np.hypot(MICROPHONES[:, None] - SPEAKERS, DISTANCE)
    times = np.arange(RATE)[:, None, None] / RATE - delays * paths / SPEED_OF_SOUND
    audio: Matrix = (0.4 * DISTANCE / paths * np.sin(2 * np.pi * TONES * times)).sum(axis=2)
    return audio


def purity(sources: Matrix) -> Matrix:
    """For each tone, the largest share that it has of any source's energy."""
    power = np.abs(np.fft.rfft(sources)) ** 2
    shares: Matrix = (power[:, TONES] / power.sum(axis=1, keepdims=True)).max(axis=0)
    return shares


def run(folder: Path) -> str:
    """Draw the figure and return the table."""
    figure = plots.new_figure(9, 6.6)
    lines = [
        "| Delays | Noncircularity | Model | Fit | Purest source of 441 Hz | of 1764 Hz |",
        "|---" * 6 + "|",
    ]
    for panels, delays in zip(figure.subplots(4, 2, sharex=True, sharey=True).T, [False, True], strict=True):
        audio = record(delays=delays)
        results = {
            (model, rank): factorize(audio, model=model, rank=rank, audio=True) for model, rank in RUNS
        }
        for (model, rank), result in results.items():
            low, high = purity(result.sources())
            lines.append(
                f"| {'yes' if delays else 'no'} | {result.noncircularity:.2f} | {model.upper()}, J = {rank} "
                f"| {result.fit:.1%} | {low:.1%} | {high:.1%} |"
            )
        draw(panels, audio, [results[run] for run in RUNS[:3]], "With delays" if delays else "No delays")
    plots.save(figure, folder / "microphones.png")
    return "\n".join(lines)


def draw(panels: Matrix, audio: Matrix, results: list[Factorization], title: str) -> None:
    """The paper's figure 2 above its figure 3. The fifth microphone is the real part of the third row."""
    time = 1000 * np.arange(RATE)[SHOWN] / RATE
    panels[0].plot(time, results[0].sources()[:, SHOWN].T, label=["real part", "imaginary part"])
    panels[0].set_title(f"{title}: ACMF's source", loc="left")
    for panel, result in zip(panels[1:], results, strict=True):
        panel.plot(time, audio[SHOWN, 4], color="0.75", linewidth=4, label="microphone 5")
        panel.plot(time, result.reconstruct()[2, SHOWN].real, color="C3", label="model")
        panel.set_title(f"{result.model.upper()}, J = {len(result.X)}: fit {result.fit:.1%}", loc="left")
    for panel in panels:
        panel.set_ylim(-0.8, 1.25)
        panel.legend(loc="upper right", ncols=2, frameon=False, fontsize="small")
    panels[-1].set_xlabel("Time (ms)")
