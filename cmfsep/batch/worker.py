"""The job for one mixture: read it, separate it, write its outputs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cmfsep.audio import AudioWriter, open_audio
from cmfsep.bases import Bases
from cmfsep.batch.plan import Job, Outcome, Recipe
from cmfsep.errors import CmfsepError
from cmfsep.files import atomic_outputs, describe
from cmfsep.recording import Progress, Recording, no_progress
from cmfsep.separation import Separator


def run(recipe: Recipe, jobs: Sequence[Job], progress: Progress) -> Iterator[Outcome]:
    """Do the jobs one after another, each on all cores."""
    worker = Worker(recipe)

    def report(done: int, fraction: float) -> None:
        progress((done + fraction) / len(jobs))

    for done, job in enumerate(jobs):
        yield worker.do(job, partial(report, done))


class Worker:
    """Loads the bases once. Bad bases raise here; a bad mixture only fails its own job."""

    def __init__(self, recipe: Recipe, threads: int | None = None) -> None:
        self.recipe = recipe
        bases = {name: Bases.load(path) for name, path in recipe.bases.items()}
        self.separator = Separator(bases, recipe.settings, threads=threads)

    def do(self, job: Job, progress: Progress = no_progress) -> Outcome:
        start = time.perf_counter()
        try:
            outputs = self.recipe.outputs(job)
            with open_audio(job.mixture) as mixture, atomic_outputs(outputs, [job.mixture]) as temporaries:
                self._separate(mixture, temporaries, outputs, progress)
        except (CmfsepError, OSError) as error:
            return Outcome(job, "failed", time.perf_counter() - start, describe(error))
        except MemoryError as error:
            return Outcome(job, "failed", time.perf_counter() - start, f"{job.mixture}: {describe(error)}")
        return Outcome(job, "done", time.perf_counter() - start)

    def _separate(
        self, mixture: Recording, temporaries: list[Path], outputs: list[Path], progress: Progress
    ) -> None:
        recipe = self.recipe
        files = list(zip(temporaries, outputs, strict=True))[: -1 if recipe.plot else None]
        plot = _Plot(mixture, [path.stem for _, path in files]) if recipe.plot else None
        written = 0
        with ExitStack() as stack:
            writers = [
                stack.enter_context(
                    AudioWriter(file, mixture.rate, mixture.channels, recipe.format, name=path)
                )
                for file, path in files
            ]
            for stems in self.separator.stream(mixture, progress):
                tracks = [*stems, self._remix(stems)] if recipe.turn_down else list(stems)
                for writer, track in zip(writers, tracks, strict=True):
                    writer.write(track)
                if plot:
                    plot.add(tracks)
                written += stems.shape[1]
        if written != mixture.length:
            raise CmfsepError(
                f"{mixture.name}: has {mixture.length} samples but gave {written}; this is a bug"
            )
        if plot:
            plot.save(temporaries[-1])

    def _remix(self, stems: NDArray[np.float32]) -> NDArray[np.float32]:
        gains = [10 ** (-self.recipe.turn_down.get(name, 0) / 20) for name in self.separator.names]
        return np.asarray(np.einsum("s,snc->nc", np.array(gains, np.float32), stems))


class _Plot:
    """The spectrograms of a mixture and of its tracks as they are written."""

    def __init__(self, mixture: Recording, names: list[str]) -> None:
        from cmfsep.plots import Spectrogram

        title = f"Mixture: {Path(mixture.name).name}"
        self.panels = {name: Spectrogram(mixture.rate, mixture.length) for name in [title, *names]}
        self.tracks = [self.panels[name] for name in names]
        for block in mixture.blocks():
            self.panels[title].add(block)

    def add(self, tracks: list[NDArray[np.float32]]) -> None:
        for panel, track in zip(self.tracks, tracks, strict=True):
            panel.add(track)

    def save(self, path: Path) -> None:
        from cmfsep.plots import save_spectrograms

        save_spectrograms(self.panels, path)
