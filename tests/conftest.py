"""Fixtures that all tests share."""

import signal
from functools import cache
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner
from hypothesis import settings

import cmfsep
from cmfsep.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# A shell starts a background command with Ctrl-C ignored, and the processes of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def sample_data():
    return Path(__file__).parents[1] / "sample_data"


@pytest.fixture(scope="session")
def cli():
    """cli("mix", a, b, ...) runs a command in this process; see .exit_code, .stdout and .stderr."""

    def run(*arguments, input=None):
        words = [str(word) for word in arguments]
        return CliRunner().invoke(main, words, input=input, catch_exceptions=False, prog_name="cmfsep")

    return run


@pytest.fixture
def write_audio(tmp_path):
    """write_audio("a.wav", samples) saves a float WAV, or what the options say, and returns its path."""

    def write(name, samples, rate=16000, subtype="FLOAT", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate, subtype, **options)
        return path

    return write


@pytest.fixture(scope="session")
def quick_bases(cli, sample_data, tmp_path_factory):
    """The options that make `separate` split allison from carlo, quickly rather than well."""
    folder, options = tmp_path_factory.mktemp("bases"), ["--effort", "fast"]
    for name in ("allison", "carlo"):
        result = cli("train", sample_data / name / "train.flac", "--end", 4, "-o", folder / f"{name}.npz")
        assert result.exit_code == 0, result.stderr
        options += ["-b", folder / f"{name}.npz"]
    return options


@pytest.fixture(scope="session")
def two_voices(sample_data):
    """A second of both voices at once, at 16 kHz."""
    clips = [sample_data / name / "test-1.flac" for name in ("allison", "carlo")]
    return sum(soundfile.read(clip, start=16000, frames=16000, dtype="float32")[0] for clip in clips) / 2


@pytest.fixture(scope="session")
def speech(sample_data):
    """speech("allison", "train") is that file's samples, at 16 kHz."""
    return cache(lambda name, part: soundfile.read(sample_data / name / f"{part}.flac", dtype="float32")[0])


@pytest.fixture(scope="session")
def voices(speech):
    """Both sample voices, trained on their whole minute."""
    return {name: cmfsep.train(speech(name, "train"), 16000) for name in ("allison", "carlo")}


@pytest.fixture(scope="session")
def brief_voices(speech):
    """The same on eight seconds each, for tests that do not judge quality."""
    return {name: cmfsep.train(speech(name, "train")[:128_000], 16000) for name in ("allison", "carlo")}


@pytest.fixture(scope="session")
def references(speech):
    """references(clip, tmr) is both voices as they are in a mixture of those test clips."""

    def parts(clip=3, tmr=0):
        clips = [speech(name, f"test-{clip}") for name in ("allison", "carlo")]
        return dict(zip(("allison", "carlo"), cmfsep.mix(*clips, tmr=tmr, length="shortest")[1], strict=True))

    return parts
