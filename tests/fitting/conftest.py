"""A tiny data set with its manifest, made of the sample voices and synthetic sounds."""

import numpy as np
import pytest
import soundfile
import soxr
from signals import RATE, buzz, machine, noise

from fitting.datasets import checksum


@pytest.fixture(scope="session")
def tiny(speech, tmp_path_factory):
    """The folder of the manifest, and that of the data."""
    manifest, data = tmp_path_factory.mktemp("manifest"), tmp_path_factory.mktemp("data")
    files = {}
    for number, speed in enumerate(np.linspace(0.8, 1.15, 8)):
        voice = speech(("allison", "carlo")[number % 2], "train")[5 * number * RATE :][: 9 * RATE]
        role = ("fit", "fit", "calibrate", "test")[number // 2]
        files[f"talker-{number}.flac"] = role, "talker", soxr.resample(voice, speed * RATE, RATE)
    sounds = {"music": buzz(220, [0, 1], RATE), "notes": buzz(330, [0], RATE), "places": noise(RATE)}
    sounds |= {"effects": machine(RATE), "calls/baby": buzz(500, [1], RATE)}
    files |= {f"{kind.replace('/', '-')}.flac": ("fit", kind, sound) for kind, sound in sounds.items()}

    (data / "LibriSpeech").mkdir()
    rows = ["path\tchecksum\trole\tkind\tsource"]
    for name, (role, kind, audio) in files.items():
        soundfile.write(path := data / "LibriSpeech" / name, 0.5 * audio / np.abs(audio).max(), RATE)
        rows.append("\t".join([name, checksum(path.read_bytes()), role, kind, path.stem]))
    (manifest / "LibriSpeech.tsv").write_text("\n".join(rows) + "\n")
    return manifest, data
