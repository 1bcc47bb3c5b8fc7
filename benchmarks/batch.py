"""Time `cmfsep separate` on a folder of 8 s mixtures of the sample voices, with one job and with more.

Times are of the whole command. Exits 1 if the number of jobs changes any stem.
"""

import argparse
import filecmp
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cmfsep import mix
from cmfsep.audio import AudioWriter, read_audio
from cmfsep.system.processors import count_cores

SAMPLE_DATA = Path(__file__).parents[1] / "sample_data"
VOICES = ("allison", "carlo")
RATE, SECONDS = 16_000, 8


def cmfsep(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "cmfsep", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def write_mixtures(folder: Path, count: int) -> None:
    """Each is a random pair of test clips, at a random offset and a TMR from -6 to +6 dB."""
    rng = np.random.default_rng(0)
    clips = [[read_audio(path)[0] for path in sorted((SAMPLE_DATA / v).glob("test-*.flac"))] for v in VOICES]
    folder.mkdir()
    for number in range(count):
        chosen = (own[rng.integers(len(own))] for own in clips)
        parts = [np.resize(np.roll(clip, rng.integers(len(clip))), SECONDS * RATE) for clip in chosen]
        with AudioWriter(folder / f"{number:04}.wav", RATE, 1) as writer:
            writer.write(mix(*parts, tmr=rng.uniform(-6, 6))[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mixtures", type=int, default=200)
    parser.add_argument("--jobs", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--efforts", nargs="+", default=["fast", "normal"])
    options = parser.parse_args()

    print(f"{options.mixtures} mixtures of {SECONDS} s on {count_cores()} cores\n")
    print("| Effort | Jobs | Seconds | Mixtures a second | Times real time | Same stems |")
    print("|---" * 6 + "|")
    all_same = True
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        write_mixtures(work / "in", options.mixtures)
        command: list[object] = ["separate", work / "in"]
        for voice in VOICES:
            cmfsep("train", SAMPLE_DATA / voice / "train.flac", "-o", work / f"{voice}.npz")
            command += ["-b", work / f"{voice}.npz"]
        stems = [f"{number:04}/{voice}.wav" for number in range(options.mixtures) for voice in VOICES]
        for effort in options.efforts:
            for jobs in options.jobs:
                first, out = (work / effort / str(count) for count in (options.jobs[0], jobs))
                seconds = cmfsep(*command, "--effort", effort, "--jobs", jobs, "-o", out)
                same = filecmp.cmpfiles(first, out, stems, shallow=False)[0] == stems
                all_same &= same
                pace = options.mixtures / seconds
                verdict = "" if out == first else "yes" if same else "NO"
                print(
                    f"| {effort} | {jobs} | {seconds:.1f} | {pace:.1f} | {pace * SECONDS:.0f} | {verdict} |"
                )
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())
