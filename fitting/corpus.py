"""The manifest's audio as 16 kHz mono: each talker's utterances, and clips of other sounds."""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from cmfsep.arrays import Real
from fitting.datasets import Entry, check_presence, read_files

RATE = 16_000
SPOKEN_KINDS = ("talker", "character")
LONGEST_SECONDS = {"music": 60}  # of one file of this kind, as a long piece repeats itself
LONGEST_PAUSE_SECONDS = 0.3  # within one utterance


@dataclass(frozen=True)
class Voice:
    """name: the data set and the talker in it. known: whether no other name has the same person behind it.

    utterances: in half precision, and without the pauses between them.
    """

    name: str
    known: bool
    utterances: list[Real]

    @property
    def seconds(self) -> float:
        return sum(map(len, self.utterances)) / RATE

    @property
    def data_set(self) -> str:
        return self.name.partition("/")[0]


@dataclass(frozen=True)
class Corpus:
    """The files of one role. sounds: clips by their kind, in half precision."""

    voices: list[Voice]
    sounds: dict[str, list[Real]]


def load(tables: dict[str, list[Entry]], data: Path, cache: Path) -> dict[str, Corpus]:
    """The corpus of each role. A kind of sound that a role lacks is borrowed from the role "fit"."""
    check_presence(tables, data)
    utterances, sounds = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for name, entries in tables.items():
        for entry, clips in _decoded(name, entries, data, cache):
            if entry.kind in SPOKEN_KINDS:
                utterances[entry.role, f"{name}/{entry.source}", entry.kind == "talker"] += clips
            else:
                # A kind such as "calls/baby" is also one of the "calls".
                for kind in {entry.kind, entry.kind.partition("/")[0]}:
                    sounds[entry.role][kind] += clips
    voices = defaultdict(list)
    for (role, name, known), own in utterances.items():
        if own:
            voices[role].append(Voice(name, known, own))
    return {role: Corpus(voices[role], sounds["fit"] | sounds[role]) for role in voices}


def _decoded(name: str, entries: list[Entry], data: Path, cache: Path) -> Iterator[tuple[Entry, list[Real]]]:
    """From a cache that is named after the files' checksums and this module, so that it is never stale."""
    files = [(entry.path, entry.checksum, entry.kind) for entry in entries]
    key = hashlib.sha256(repr(files).encode() + Path(__file__).read_bytes()).hexdigest()[:12]
    samples_path, index_path = cache / f"{name}-{key}.f16", cache / f"{name}-{key}.json"
    if not index_path.exists():
        print(f"decoding {len(entries)} files of {name}", flush=True)
        cache.mkdir(parents=True, exist_ok=True)
        index_path.write_text(json.dumps(_decode_into(samples_path, entries, data / name)))
    samples = np.asarray(np.memmap(samples_path, np.float16, "r"))
    spans = json.loads(index_path.read_text())
    for entry in entries:
        yield entry, [samples[start:stop] for start, stop in spans[entry.path]]


def _decode_into(path: Path, entries: list[Entry], folder: Path) -> dict[str, list[tuple[int, int]]]:
    """Write the clips end to end, and return where each file's are."""
    spans, written = {}, 0
    with path.open("wb") as file:
        for entry, content in read_files(entries, folder):
            audio = decode(content, Path(entry.path).suffix, LONGEST_SECONDS.get(entry.kind))
            spans[entry.path] = []
            for clip in cut_utterances(audio) if entry.kind in SPOKEN_KINDS else [audio]:
                file.write(clip.astype(np.float16).tobytes())
                spans[entry.path].append((written, written + len(clip)))
                written += len(clip)
    return spans


def decode(content: bytes, suffix: str, seconds: int | None = None) -> Real:
    if suffix == ".ALS":
        # Drascula's lines are unsigned bytes, between a header and a trailer.
        audio, rate = np.frombuffer(content, np.uint8)[64:-64] / np.float32(128) - 1, 11025
    elif suffix in (".g722", ".gsm"):
        with av.open(io.BytesIO(content), "r", format=suffix[1:]) as container:
            frames = list(container.decode(audio=0))
        audio = np.hstack([frame.to_ndarray()[0] for frame in frames]) / np.float32(32768)
        rate = frames[0].rate
    else:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            rate = file.samplerate
            audio = file.read(seconds * rate if seconds else -1, "float32", always_2d=True).mean(axis=1)
    return soxr.resample(audio - audio.mean(), rate, RATE)


def cut_utterances(audio: Real) -> list[Real]:
    """Cut at the pauses, with a little of each pause left on either side."""
    hop = RATE // 100
    power = np.square(audio[: len(audio) // hop * hop]).reshape(-1, hop).mean(axis=1)
    if not power.any():
        return []
    # Speech is 8 dB above the recording's own noise, and is always sought 20 to 35 dB under its peak.
    threshold = np.clip(6 * np.quantile(power, 0.05), 3e-4 * power.max(), 1e-2 * power.max())
    sounding = np.flatnonzero(power > threshold)
    pauses = np.flatnonzero(np.diff(sounding) > LONGEST_PAUSE_SECONDS * RATE / hop)
    runs = np.split(sounding, pauses + 1)
    return [audio[max(run[0] - 3, 0) * hop : (run[-1] + 5) * hop] for run in runs if len(run) > 15]
