"""Clips for a data set, as lhotse reads them."""

import json
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from signals import RATE

import cmfsep
from cmfsep.finishing.clips import LONGEST_SECONDS, cut_clips
from cmfsep.finishing.spool import ArrayStems


def test_a_long_turn_is_cut_at_its_pauses_and_loses_nothing():
    audio = np.ones(50 * RATE, np.float32)
    for pause in 12, 31:
        audio[pause * RATE :][: RATE // 4] = 0
    clips = cut_clips(ArrayStems(audio[None, :, None], RATE), ["a"], [cmfsep.Turn(0, 50, "a")])
    assert [clip.end for clip in clips] == pytest.approx([12.1, 31.1, 50], abs=0.05)
    assert all(a.end == b.start for a, b in pairwise(clips)) and clips[0].start == 0


@pytest.mark.parametrize(("pauses", "ends"), [((3, 6), [3.1, 6.1, 10]), ((), [10])])
def test_an_overlapped_turn_is_cut_only_where_it_pauses(pauses, ends):
    audio = np.ones((2, 10 * RATE, 1), np.float32)
    for pause in pauses:
        audio[0, pause * RATE :][: RATE // 4] = 0
    turns = [cmfsep.Turn(0, 10, "a"), cmfsep.Turn(4, 5, "b")]
    clips = cut_clips(ArrayStems(audio, RATE), ["a", "b"], turns)
    assert [clip.end for clip in clips if clip.name == "a"] == pytest.approx(ends, abs=0.05)


@pytest.fixture(scope="module")
def talk(speech):
    clips = {name: speech(name, "train")[: 25 * RATE] for name in ("allison", "carlo")}
    return cmfsep.mix_conversation(clips, RATE, overlap=0.15)


def test_a_batch_gives_one_manifest_that_lhotse_loads(cli, write_audio, talk, tmp_path):
    import lhotse

    paths = write_audio("a.wav", talk.mixture), write_audio("b.wav", talk.references["carlo"][: 12 * RATE])
    assert cli("separate", *paths, "--clips", "--effort", "fast", "-o", tmp_path / "out").exit_code == 0
    rows = list(lhotse.serialization.load_jsonl(tmp_path / "out/clips.jsonl"))
    recordings = lhotse.RecordingSet.from_recordings(
        lhotse.Recording.from_file(tmp_path / "out" / row["audio_filepath"]) for row in rows
    )
    lhotse.validate(recordings)
    assert {row["audio_filepath"][0] for row in rows} == {"a", "b"}
    for row, recording in zip(rows, recordings, strict=True):
        stem = soundfile.read(
            tmp_path / f"out/{row['audio_filepath'][0]}/{row['speaker']}.wav", dtype="float32"
        )[0]
        assert (
            recording.duration == pytest.approx(row["duration"], abs=1e-5)
            and row["duration"] <= LONGEST_SECONDS
        )
        np.testing.assert_array_equal(
            recording.load_audio()[0], stem[round(row["start"] * RATE) :][: recording.num_samples]
        )


def test_confidence_falls_with_overlap_and_a_rerun_leaves_no_stale_clip(cli, write_audio, talk, tmp_path):
    words = ["separate", write_audio("a.wav", talk.mixture), "--clips", "--effort", "fast", "-o", tmp_path]

    def rows():
        return [json.loads(line) for line in (tmp_path / "a/clips.jsonl").read_text().splitlines()]

    assert cli(*words, "--talkers", 2).exit_code == 0
    both = np.zeros(len(talk.mixture))
    for start, end, _ in talk.turns:
        both[round(start * RATE) : round(end * RATE)] += 1
    overlap = [np.mean(both[round(x["start"] * RATE) :][: round(x["duration"] * RATE)] > 1) for x in rows()]
    assert np.corrcoef(overlap, [row["confidence"] for row in rows()])[0, 1] < -0.4

    (tmp_path / "a/clips/mine.wav").touch()
    assert cli(*words, "--talkers", 1).exit_code == 0
    listed = {tmp_path / "a" / row["audio_filepath"] for row in rows()}
    assert set((tmp_path / "a/clips").iterdir()) == listed | {tmp_path / "a/clips/mine.wav"}


def test_a_batchs_clips_have_unique_names_and_stay_whole(cli, speech, tmp_path):
    for name in "a/take", "b/take", "x" * 70 + "1", "x" * 70 + "2":
        (path := tmp_path / f"in/{name}.wav").parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, speech("carlo", "test-1")[: 2 * RATE], RATE)
    words = ["separate", tmp_path / "in", "-r", "--talkers", 1, "--clips", "-o", tmp_path / "out"]

    def clips():
        lines = (tmp_path / "out/clips.jsonl").read_text().splitlines()
        return [tmp_path / "out" / json.loads(line)["audio_filepath"] for line in lines]

    assert cli(*words).exit_code == 0
    first = clips()
    assert len({path.name for path in first}) == len(first) >= 4

    first[0].unlink()
    assert "skipped 3 of 4" in cli(*words, "--skip-existing").stderr and first[0].exists()

    assert "has no clips" in cli(*words, "--end", 0.1, "--level=-19LUFS").stderr
    assert clips() == first and (tmp_path / "out/clips_0s-0.1s.jsonl").exists()
