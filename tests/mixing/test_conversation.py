"""Clips laid out as a conversation."""

from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError, mix_conversation
from cmfsep.labels.files import read_labels

RATE = 1000


def talk(seed, words, hiss=1e-5):
    """Words of steady power with pauses between. No sample is zero, so each can be found again."""
    random = np.random.default_rng(seed)
    lengths = np.ravel([random.integers(20, 40, words), random.integers(60, 150, words)], order="F")
    levels = np.repeat(np.tile([hiss, 0.02], words), 10 * lengths)
    return (levels * random.choice([-1, 1], len(levels))).astype(np.float32)


def speaking(conversation, rate=RATE):
    active = {name: np.zeros(len(conversation.mixture), bool) for name in conversation.references}
    for start, end, name in conversation.turns:
        active[name][round(start * rate) : round(end * rate)] = True
    return active


def overlap_of(conversation, rate=RATE):
    count = sum(speaking(conversation, rate).values())
    return np.sum(count > 1) / np.sum(count > 0)


@given(count=st.integers(2, 6), overlap=st.floats(0, 0.5), seed=st.integers(0, 99), tmr=st.floats(-9, 9))
def test_nothing_is_lost_and_the_turns_overlap_and_levels_are_true(count, overlap, seed, tmr):
    clips = {f"t{n}": [talk(seed + n, 12), talk(n, 3 + n)] for n in range(count)}
    conversation = mix_conversation(clips, RATE, overlap=overlap, seed=seed, tmr=tmr)
    assert overlap_of(conversation) == pytest.approx(overlap, abs=0.003)
    np.testing.assert_array_equal(sum(conversation.references.values()), conversation.mixture)
    levels = []
    for name, active in speaking(conversation).items():
        reference, said = conversation.references[name], np.concatenate(clips[name])
        peak = np.abs(reference).max()
        np.testing.assert_allclose(reference[reference != 0] / peak, said / 0.02, rtol=1e-5)
        words = np.abs(reference) > peak / 2
        assert not words[~active].any()
        # Turns are tight, and none ends inside a word.
        edges = np.flatnonzero(np.diff(active, prepend=False, append=False))
        assert np.diff(words, prepend=False, append=False)[edges].all()
        levels.append(10 * np.log10(np.mean(reference[active] ** 2)))
    np.testing.assert_allclose(levels[0] - levels[1:], tmr, atol=0.01)


def test_another_seed_cuts_the_same_speech_elsewhere():
    clips = {"a": talk(0, 100), "b": talk(1, 100)}
    first, again, other = (mix_conversation(clips, RATE, seed=seed) for seed in (1, 1, 2))
    assert first.turns == again.turns
    cuts = []
    for conversation in first, other:
        assert overlap_of(conversation) == pytest.approx(0.2, abs=0.003)
        reference = conversation.references["a"]
        np.testing.assert_array_equal(reference[reference != 0], clips["a"])
        ends = [round(end * RATE) for _, end, name in conversation.turns if name == "a"]
        cuts.append({np.count_nonzero(reference[:end]) for end in ends})
    assert len(cuts[0] - cuts[1]) > len(cuts[0]) / 4


def test_talkers_alternate():
    first = mix_conversation({"a": talk(0, 100), "b": talk(1, 100)}, RATE, seed=1)
    names = np.array([turn.name for turn in first.turns])
    assert np.mean(names[1:] != names[:-1]) > 0.7
    assert 2 < np.mean([end - start for start, end, _ in first.turns]) < 5


def test_who_says_little_is_heard_throughout_and_limits_the_overlap():
    clips = {"host": talk(0, 200), "guest": [talk(n, 2) for n in range(5)]}
    conversation = mix_conversation(clips, RATE)
    starts = [
        start * RATE / len(conversation.mixture) for start, _, who in conversation.turns if who == "guest"
    ]
    assert starts[0] < 0.1 and np.diff([*starts, 1]).max() < 0.4
    assert 0.01 < overlap_of(conversation) < 0.04
    with pytest.raises(CmfsepError, match=r"allows only 0\.0[34]"):
        mix_conversation(clips, RATE, overlap=0.2)


def test_pauses_are_found_in_noise_and_a_long_one_ends_a_turn():
    clips = {"noisy": talk(0, 30, hiss=0.002), "slow": np.tile(np.pad(talk(1, 1), 600), 3)}
    turns = mix_conversation(clips, RATE, overlap=0).turns
    assert max(end - start for start, end, _ in turns) < 7
    assert [end - start < 1.6 for start, end, name in turns if name == "slow"] == [True] * 3


def test_a_sound_with_no_pause_is_cut_where_it_is_quietest():
    drone = np.full(20 * RATE, 0.1)
    drone[9000:9010] = 0.05
    turns = mix_conversation({"drone": drone, "b": talk(0, 5)}, RATE, overlap=0).turns
    assert [end - start for start, end, name in turns if name == "drone"] == pytest.approx([9.01, 10.99])


def test_real_speech_lies_within_its_turns(speech):
    conversation = mix_conversation({name: speech(name, "train") for name in ("allison", "carlo")}, 16000)
    for name, active in speaking(conversation, 16000).items():
        power = conversation.references[name] ** 2
        assert power[~active].sum() < 1e-4 * power.sum()
    assert len(conversation.turns) > 20


def test_a_room_delays_its_talkers_turns():
    clips = {"a": talk(0, 9), "b": talk(1, 9)}
    dry = mix_conversation(clips, RATE)
    wet = mix_conversation(clips, RATE, rooms={"b": np.eye(60)[:, [50, 59]] * [1, 0.5], "a": np.ones(1)})
    assert wet.mixture.shape[1] == 2
    for name, delay in {"a": 0, "b": 50}.items():
        assert np.array_equal(*(np.flatnonzero(speaking(c)[name]) - d for c, d in [(wet, delay), (dry, 0)]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"talkers": [np.ones(9)] * 2}, "talkers is of type list"),
        ({"talkers": {"a": np.ones(9)}}, "at least two talkers"),
        ({"talkers": {"a": np.ones(9), 2: np.ones(9)}}, "name is of type int"),
        ({"talkers": {"a": np.ones(9), "b": []}}, "b: is a"),
        ({"talkers": {"a": np.ones(9), "b": np.zeros(9)}}, "b: is silent"),
        ({"rate": "8k"}, "rate is"),
        ({"overlap": 20}, "overlap is 20"),
        ({"seed": 0.5}, "seed is"),
        ({"tmr": None}, "tmr is"),
        ({"rooms": {"a": np.ones(9)}}, "rooms does not name"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(CmfsepError, match=message):
        mix_conversation(**{"talkers": {"a": np.ones(9), "b": np.ones(9)}, "rate": RATE} | options)


def test_the_command_writes_what_python_returns(cli, write_audio, tmp_path):
    clips = [talk(n, 8) for n in range(3)]
    inputs = [write_audio(f"{n}.wav", clip, RATE) for n, clip in enumerate(clips)]
    options = ["--conversation", "--name=a", "--name=b", "--name=a", "--seed=3", "--overlap=0.1", "--tmr=2"]
    command = ["mix", *inputs, *options, "-o", tmp_path / "talk.wav", "--references", tmp_path]
    expected = mix_conversation({"a": clips[::2], "b": clips[1]}, RATE, seed=3, overlap=0.1, tmr=2)
    for more, turns in [([], "talk.rttm"), (["--turns", tmp_path / "marks.txt"], "marks.txt")]:
        written = cli(*command, *more).stdout.split()
        assert written == [str(tmp_path / name) for name in ("talk.wav", "a.wav", "b.wav", turns)]
        assert read_labels(tmp_path / turns).turns() == expected.turns
    assert (tmp_path / "talk.rttm").read_text().startswith("SPEAKER talk 1 ")
    assert "\t" in (tmp_path / "marks.txt").read_text()
    for name, audio in {"talk": expected.mixture, **expected.references}.items():
        np.testing.assert_array_equal(soundfile.read(tmp_path / f"{name}.wav")[0], audio)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--seed=0"], 2, "--seed needs --conversation"),
        (["--overlap=0.1"], 2, "--overlap needs"),
        (["--turns=a.rttm"], 2, "--turns needs"),
        (["--tmr=1", "--tmr=2"], 2, "--tmr was given 2 times"),
        (["--room=r.wav"], 2, "--room 2 times"),
        (["--conversation", "--length=target"], 2, "--length does not apply"),
        (["--conversation", "--turns=a.csv", "--name=a", "--name=b"], 2, "must end in .rttm"),
        (["--conversation"], 1, "name them apart"),
        (["--conversation", "--name=a b", "--name=A_b"], 1, "name them apart"),
        (["--conversation", "--name=a", "--name=a"], 1, "two talkers"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(cli, write_audio, tmp_path, options, status, message):
    clip = write_audio("clip.wav", talk(0, 2), RATE)
    result = cli("mix", clip, clip, "-o", tmp_path / "talk.wav", *options)
    assert (result.exit_code, message in result.stderr) == (status, True)
    assert list(tmp_path.iterdir()) == [clip]


def test_who_has_just_spoken_holds_back():
    turns = mix_conversation({name: [talk(0, 1)] * 30 for name in "abc"}, RATE, overlap=0).turns
    assert sum(one.name == following.name for one, following in pairwise(turns)) <= 1
