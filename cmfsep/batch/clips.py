"""Writing one mixture's clips, in a folder that has the name of their manifest."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cmfsep.audio import AudioWriter
from cmfsep.audio.formats import AUDIO_SUFFIXES, AudioFormat, suffix
from cmfsep.batch.clip_manifests import FILE, format_manifest, relative
from cmfsep.batch.jobs import Job
from cmfsep.finishing.clips import cut_clips
from cmfsep.finishing.spool import Stems
from cmfsep.lines import Cue, text_within
from cmfsep.separation.survey import Survey
from cmfsep.system.outputs import atomic_outputs
from cmfsep.turns import Turn

MOST_PREFIX_BYTES = 64  # This leaves room in a file's name for the talker's.
DIGEST_CHARACTERS = 8  # A prefix that is cut short ends in this much of its hash, to stay unique.


def write_clips(
    job: Job, stems: Stems, survey: Survey, format: AudioFormat, offset: float, cues: Sequence[Cue] | None
) -> int:
    """Write the clips and their manifest, and return how many clips there are.

    offset: when the stems start in the recording, in seconds. cues: the transcript, if there is one.
    """
    manifest = job.outputs.clips
    assert manifest
    folder, prefix = manifest.with_suffix(""), _prefix(job)
    voices = [turn for turn in survey.turns if turn.name in survey.plan.voices]
    clips = cut_clips(
        stems, survey.names, [Turn(start - offset, end - offset, name) for start, end, name in voices]
    )
    numbers, paths, rows = Counter[str](), [], []
    for start, end, name in clips:
        numbers[name] += 1
        paths.append(folder / f"{prefix}-{name}-{numbers[name]:04}{suffix(format)}")
        span = Turn(start + offset, end + offset, name)
        row = {FILE: relative(paths[-1], manifest), "duration": round(end - start, 6)}
        if cues is not None:
            row["text"] = text_within(cues, span)
        rows.append(row | {"speaker": name, "start": round(span.start, 6), "confidence": survey.alone(span)})

    earlier = sorted(_earlier_clips(folder, prefix) - set(paths))
    with atomic_outputs([manifest, *paths, *earlier], [job.mixture]) as temporaries:
        del temporaries[1 + len(paths) :]  # This tells `atomic_outputs` to remove the earlier clips.
        temporaries[0].write_bytes(format_manifest(rows))
        for (start, end, name), path, temporary in zip(clips, paths, temporaries[1:], strict=True):
            samples = stems.read(round(start * stems.rate), round(end * stems.rate))
            with AudioWriter(temporary, stems.rate, stems.channels, format, name=path) as writer:
                writer.write(samples[survey.names.index(name)])
    return len(clips)


def _prefix(job: Job) -> str:
    """The start of each clip's name. It is unique, because data sets take a file's name for its ID."""
    name = os.fsencode("-".join([*job.subfolders, job.name]))
    if len(name) <= MOST_PREFIX_BYTES:
        return os.fsdecode(name)
    start = name[: MOST_PREFIX_BYTES - DIGEST_CHARACTERS - 1].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(name).hexdigest()[:DIGEST_CHARACTERS]}"


def _earlier_clips(folder: Path, prefix: str) -> set[Path]:
    """An earlier run's clips. If they stayed, a data set made of the folder would have some speech twice."""
    ours = re.compile(rf"{re.escape(prefix)}-.+-\d{{4,}}")
    files = folder.iterdir() if folder.is_dir() else ()
    return {path for path in files if ours.fullmatch(path.stem) and path.suffix in AUDIO_SUFFIXES}
