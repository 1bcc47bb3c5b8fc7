"""A job's sources as bases: loaded from their files, or trained on their audio once for the whole batch."""

import hashlib
import os
from collections.abc import Callable, Mapping

from cmfsep.audio.folders import audio_at
from cmfsep.bases.limits import WINDOW, holds_bases
from cmfsep.bases.stored import Bases
from cmfsep.batch.jobs import Source
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.system.locks import holding
from cmfsep.training.files import TrainingFiles


def load_sources(
    sources: Mapping[str, Source],
    beside: Mapping[str, Bases],
    notify: Callable[[str], None],
    progress: Progress = no_progress,
) -> dict[str, Bases]:
    """These sources after the ones `beside` them. Audio is trained with the window that the others have."""
    found = {name: Bases.load(source.path) for name, source in sources.items() if holds_bases(source.path)}
    window = next((bases.window for bases in [*beside.values(), *found.values()]), WINDOW)
    untrained = [name for name in sources if name not in found]
    for done, name in enumerate(untrained):
        share = part_of(progress, done / len(untrained), (done + 1) / len(untrained))
        found[name] = _train_once(sources[name], window, notify, share)
    return {**beside, **{name: found[name] for name in sources}}


def _train_once(source: Source, window: float, notify: Callable[[str], None], progress: Progress) -> Bases:
    def train() -> Bases:
        return TrainingFiles(audio_at([source.path]), notify).train(window=window, progress=progress)

    if not source.store:
        return train()
    key = hashlib.sha256(os.fsencode(f"{window} {source.path}")).hexdigest()
    kept = source.store / f"{key}.npz"
    with holding(kept.with_suffix(".lock")):  # another worker may be at it
        if kept.exists():
            return Bases.load(kept)
        bases = train()
        bases.save(kept)
        return bases
