"""Take an installed cmfsep through what users do most, and fail if a result is wrong.

python .ci/main_job.py COMMAND...    where COMMAND starts cmfsep, as in `wine python.exe -m cmfsep`
"""

import json
import shutil
import subprocess
import sys
import wave
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

SAMPLES = Path(__file__).resolve().parents[1] / "sample_data"
VOICES = {"allison": "Zoë", "carlo": "Łukasz"}  # no Western code page of Windows holds the second
BASES = [word for name in VOICES.values() for word in ("-b", f"{name}.npz")]
NAMES = [word for name in VOICES.values() for word in ("--name", name)]


def cmfsep(*arguments, piped=b""):
    """What it prints, through a pipe."""
    print("cmfsep", *arguments, flush=True)
    result = subprocess.run([*sys.argv[1:], *arguments], input=piped, capture_output=True)
    if result.returncode:
        sys.exit(f"exit status {result.returncode}: {result.stderr.decode(errors='replace')}")
    return result.stdout


def expect_gain(decibels, stems, references, mixture, *options):
    scores = cmfsep("evaluate", stems, "--references", references, "--mixture", mixture, "--json", *options)
    gains = [json.loads(line)["si_sdr_improvement"] for line in scores.splitlines()]
    print("    gains of", " and ".join(f"{gain:.2f}" for gain in gains), "dB")
    if len(gains) != len(VOICES) or min(gains) < decibels:
        sys.exit(f"expected {decibels} dB for each voice")


def expect_same(stems, expected):
    found, wanted = ({f.name: f.read_bytes() for f in Path(d).glob("*.wav")} for d in (stems, expected))
    if found != wanted or len(found) != len(VOICES):
        sys.exit(f"{stems} does not hold the stems of {expected}")


def trained_voices():
    for voice, name in VOICES.items():
        cmfsep("train", f"{voice}/train.flac", "-o", f"{name}.npz")
    clips = [f"{voice}/test-2.flac" for voice in VOICES]
    cmfsep("mix", *clips, *NAMES, "-o", "both.wav", "--format", "pcm16", "--references", "truth")
    written = cmfsep("separate", "both.wav", *BASES, "-o", "stems").decode().splitlines()
    if [path.replace("\\", "/") for path in written] != [f"stems/both/{n}.wav" for n in VOICES.values()]:
        sys.exit(f"it named its stems {written}")
    expect_gain(5, "stems/both", "truth", "both.wav")


def jobs_and_pipes():
    """However a mixture arrives, and in however many processes, its stems are the same."""
    Path("to do").mkdir()
    # Short, because an emulator takes a hundred times as long.
    with wave.open("both.wav") as whole, wave.open("to do/first.wav", "wb") as part:
        part.setparams(whole.getparams())
        part.writeframes(whole.readframes(2 * whole.getframerate()))
    shutil.copy("to do/first.wav", "to do/second.wav")
    cmfsep("separate", "to do", *BASES, "-o", "batch", "--jobs", "2")
    cmfsep("separate", "-", *BASES, "-o", "piped", piped=Path("to do/first.wav").read_bytes())
    cmfsep("separate", "--list", "-", *BASES, "-o", "piped", piped=b"to do/second.wav\r\n")
    for stems in ("batch/second", "piped/stdin", "piped/second"):
        expect_same(stems, "batch/first")


def interview_from_a_phone():
    clips = [f"{voice}/train.flac" for voice in VOICES]
    cmfsep("mix", *clips, *NAMES, "--conversation", "-o", "talk.m4a", "--references", "talkers")
    talk = Path("talk.m4a").read_bytes()
    cmfsep("separate", "-", "--talkers", "2", "--effort", "fast", "-o", "stems", piped=talk)
    expect_gain(5, "stems/stdin", "talkers", "talk.m4a", "--permute", "--no-bss")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(SAMPLES, folder, dirs_exist_ok=True)
        trained_voices()
        jobs_and_pipes()
        interview_from_a_phone()
