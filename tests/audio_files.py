"""For the tests of audio files: ffmpeg as maker and oracle, and what a refusal says."""

import shutil
import subprocess
from pathlib import Path

import pytest

from cmfsep import CmfsepError
from cmfsep.audio import read_audio

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="runs ffmpeg")


def ffmpeg(line, folder):
    """Run it in a folder, and return what it writes to standard output."""
    words = ["ffmpeg", "-v", "error", "-nostdin", "-y", *line.split()]
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def refusal(path, **options):
    with pytest.raises(CmfsepError) as caught:
        read_audio(path, **options)
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message


def repaired(path, **options):
    """The audio that the command in a refusal writes."""
    command = refusal(path, **options).split(" with: ")[1]
    subprocess.run(command, shell=True, check=True, capture_output=True, input=b"")
    return read_audio(path.with_name(f"{Path(path).stem}-fixed.wav"))[0]
