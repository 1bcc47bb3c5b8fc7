"""A mixture's audio outputs: its stems and its remix, each in a file and perhaps under the picture."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio import AudioWriter
from cmfsep.audio.formats import LOSSY
from cmfsep.audio.reading import AudioFile
from cmfsep.audio.recording import RecordingPart
from cmfsep.batch.jobs import Recipe
from cmfsep.batch.naming import Outputs
from cmfsep.finishing.levelling import level_mix, turned_down_gains
from cmfsep.finishing.spool import Spool
from cmfsep.separation.plan import Plan
from cmfsep.stems import REMIX
from cmfsep.system.threads import Threads


class Writers:
    """Opens each track's files when it is first written, as only the survey tells which stems there are.

    temporaries: the file to write for each of the outputs. notes: what a video's copy cannot keep.
    """

    def __init__(
        self,
        mixture: AudioFile,
        part: RecordingPart,
        recipe: Recipe,
        outputs: Outputs,
        temporaries: Mapping[Path, Path],
        stack: ExitStack,
    ) -> None:
        metadata = mixture.metadata.excerpt(part.first, part.length)
        self._new_writer = partial(AudioWriter, rate=part.rate, channels=part.channels, metadata=metadata)
        self._mixture = mixture
        self._recipe = recipe
        self._outputs = outputs
        self._temporaries = temporaries
        self._stack = stack
        self._opened: dict[str, list[AudioWriter]] = {}
        self.notes: list[str] = []
        # These are opened at once, so that a format that cannot hold this audio is refused before the work.
        first_stem = next(iter(outputs.stems))
        for name in first_stem, *outputs.videos:
            self._writers_of(name)

    def write(self, name: str, block: Real) -> None:
        for writer in self._writers_of(name):
            writer.write(block)

    def _writers_of(self, name: str) -> list[AudioWriter]:
        if name not in self._opened:
            self._opened[name] = [self._stack.enter_context(self._audio_writer(name))]
            if name in self._outputs.videos:
                self._opened[name].append(self._stack.enter_context(self._video_writer(name)))
        return self._opened[name]

    def _audio_writer(self, name: str) -> AudioWriter:
        path = self._outputs.stems.get(name, self._outputs.remix)
        assert path
        return self._new_writer(self._temporaries[path], format=self._recipe.format, name=path)

    def _video_writer(self, name: str) -> AudioWriter:
        from cmfsep.video.picture import Picture

        video = self._outputs.videos[name]
        picture = Picture(self._mixture, video.suffix)
        self.notes += [f"{video}: {loss}" for loss in picture.losses]
        return self._new_writer(self._temporaries[video], format=picture.format, name=video, picture=picture)


def with_remix(blocks: Iterable[Real], names: Sequence[str], recipe: Recipe) -> Iterator[list[Real]]:
    """Each block's stems, and then their sum with some of them turned down."""
    gains = np.array(turned_down_gains(names, recipe.turn_down), np.float32)
    return ([*stems, np.einsum("s,snc->nc", gains, stems)] for stems in blocks)


def with_level_mix(
    spool: Spool, plan: Plan, recipe: Recipe, outputs: Outputs, threads: Threads, tell: Callable[[str], None]
) -> Iterator[list[Real]]:
    """Each block's stems, and then their level mix."""
    assert recipe.level is not None
    talkers = [plan.stems.index(name) for name in plan.voices]
    gains = turned_down_gains(plan.stems, recipe.turn_down)
    is_lossy = recipe.format in LOSSY or REMIX in outputs.videos
    mix = level_mix(spool, talkers, recipe.level, gains, threads, lossy=is_lossy)
    if mix.note:
        tell(f"{outputs.remix}: {mix.note}")
    return ([*spool.read(*span), block] for span, block in zip(mix.spans(), mix.blocks(), strict=True))
