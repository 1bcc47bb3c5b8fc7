"""Fixtures that all tests share."""

from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner
from hypothesis import settings

from cmfsep.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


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
