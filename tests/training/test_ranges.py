"""Training on parts of a recording: ranges of time, and labelled turns."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from signals import RATE, noise, si_sdr

import cmfsep
from cmfsep import Bases, CmfsepError, Turn
from cmfsep.audio.recording import ArrayRecording
from cmfsep.training.ranges import Spliced, solo_ranges

AUDIO = noise(6 * RATE, 100, 4000).astype(np.float32)
TURNS = [Turn(0, 2, "anna"), Turn(1.5, 4, "ben"), Turn(3, 3.5, "cora"), Turn(5, 6.1, "anna")]
SPANS = st.tuples(st.integers(0, 98), st.integers(1, 30)).map(lambda span: (span[0], sum(span)))


class InSevens(ArrayRecording):
    def blocks(self):
        yield from np.split(self.samples, range(7, self.length, 7))


def mask(spans):
    return np.array([any(start <= at < end for start, end in spans) for at in range(130)])


@given(st.lists(SPANS, min_size=1, max_size=5))
def test_a_splice_is_the_samples_of_any_range(spans):
    samples = np.arange(100, dtype=np.float32)
    spliced = Spliced(InSevens(samples, 1, "ramp"), spans)
    found, wanted = np.concatenate(list(spliced.blocks()))[:, 0], samples[mask(spans)[:100]]
    jumps = np.flatnonzero(np.diff(wanted) > 1)
    wanted[jumps] = wanted[jumps + 1] = 0  # the fades, which at this rate take one sample
    assert spliced.length == len(wanted) and found.tolist() == wanted.tolist()


@given(st.lists(SPANS, max_size=5), st.lists(SPANS, max_size=5))
def test_alone_is_a_talkers_turns_less_everyone_elses(own, others):
    turns = [Turn(*span, "a") for span in own] + [Turn(*span, "b") for span in others]
    assert (mask(solo_ranges(turns, "a")) == mask(own) & ~mask(others)).all()


def test_ranges_and_labels_choose_the_same_audio_in_python_and_on_the_command_line(
    cli, write_audio, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    piped = write_audio("a.wav", AUDIO).read_bytes()
    Path("marks.txt").write_text("".join(f"{start}\t{end}\t{name}\n" for start, end, name in TURNS))
    by_range = cmfsep.train(AUDIO, RATE, ranges=[(5, None), (0, 1.5)])
    assert si_sdr(by_range.audio, np.r_[AUDIO[: 3 * RATE // 2], AUDIO[5 * RATE :]]) > 20
    found = [cmfsep.train(AUDIO, RATE, labels=TURNS, talker="anna")]
    for words in [
        "a.wav --start 0 --end 1.5 --start 5 --end 9 -o ranges.npz",
        "a.wav --labels marks.txt -o anna.npz",
        "a.wav --labels marks.txt --talker anna -o ben.npz",
    ]:
        found.append(Bases.load(cli("train", *words.split()).stdout.strip()))
    result = cli("train", "-", "--labels", "marks.txt", "-o", "all", input=piped)
    assert result.stdout.split() == [str(Path("all", name)) for name in ("anna.npz", "ben.npz")]
    assert "cora never speaks alone" in result.stderr and Bases.load("all/ben.npz").seconds == 1.5
    for bases in [*found, Bases.load("all/anna.npz")]:
        np.testing.assert_array_equal(bases.audio, by_range.audio)
    result = cli("train", "a.wav", "--labels", "marks.txt", "-o", "voice.npz")
    assert result.exit_code == 1 and "choose one of anna, ben, cora with --talker" in result.stderr


def test_a_talker_is_gathered_from_every_recording_of_an_rttm(cli, write_audio, tmp_path):
    files = [write_audio(f"{name}.wav", AUDIO) for name in "abc"]
    rows = [("a", 1, "anna"), ("b", 2, "ben"), ("c", 3, "anna")]
    text = "".join(f"SPEAKER {file} 1 0 {length} <NA> <NA> {name} <NA> <NA>\n" for file, length, name in rows)
    assert cli("train", *files, "--labels", "-", "-o", tmp_path, input=text).exit_code == 0
    assert [Bases.load(tmp_path / f"{name}.npz").seconds for name in ("anna", "ben")] == [4, 2]


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"ranges": value}
            for value in ([], (1, 2), 5, "ab", [(2, 1)], [(-1, 2)], [(0, math.nan)], [(0, 1), (7, 8)])
        ),
        *(
            {"labels": value}
            for value in ([], "a.rttm", [(0, 1)], [(8, 9, "a")], [(0, 1, 2)], [("0", 1, "a")])
        ),
        {"labels": TURNS},
        {"labels": TURNS, "talker": "cora"},
        {"labels": TURNS, "talker": "anna", "ranges": [(0, 1)]},
        {"talker": "anna"},
    ],
    ids=str,
)
def test_bad_ranges_and_labels_are_refused(options):
    with pytest.raises(CmfsepError):
        cmfsep.train(AUDIO, RATE, **options)
