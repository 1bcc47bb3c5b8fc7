"""A job's sources as bases: loaded from their files, or trained on their audio once for the whole batch."""

import hashlib
import os
from collections.abc import Callable, Mapping

from cmfsep.audio.folders import audio_at
from cmfsep.bases.limits import WINDOW, holds_bases
from cmfsep.bases.stored import Bases
from cmfsep.batch.jobs import SourcePath
from cmfsep.progress import Progress, no_progress, nth_part
from cmfsep.system.locks import holding
from cmfsep.training.files import TrainingFiles
from cmfsep.training.learning import TrainingOptions


def load_sources(
    sources: Mapping[str, SourcePath],
    loaded: Mapping[str, Bases],
    notify: Callable[[str], None],
    progress: Progress = no_progress,
) -> dict[str, Bases]:
    """The bases that are already `loaded`, and then those of `sources`.

    All sources of a mixture need one window, so audio is trained with the window of any existing bases.
    """
    found = {name: Bases.load(source.path) for name, source in sources.items() if holds_bases(source.path)}
    window = next((bases.window for bases in [*loaded.values(), *found.values()]), WINDOW)
    untrained = [name for name in sources if name not in found]
    for index, name in enumerate(untrained):
        found[name] = _train_once(sources[name], window, notify, nth_part(progress, index, len(untrained)))
    return {**loaded, **{name: found[name] for name in sources}}


def _train_once(
    source: SourcePath, window: float, notify: Callable[[str], None], progress: Progress
) -> Bases:
    def train() -> Bases:
        files = TrainingFiles(audio_at([source.path]), notify)
        return files.train(options=TrainingOptions(window=window), progress=progress)

    if not source.store:
        return train()
    key = hashlib.sha256(os.fsencode(f"{window} {source.path}")).hexdigest()
    kept = source.store / f"{key}.npz"
    with holding(kept.with_suffix(".lock")):  # Another worker may be training on the same audio.
        if kept.exists():
            return Bases.load(kept)
        bases = train()
        bases.save(kept)
        return bases
