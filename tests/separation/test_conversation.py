"""Talkers who take turns, with each kind of hint."""

import json
from itertools import permutations

import numpy as np
import pytest
import soxr
from scipy.signal import butter, fftconvolve, sosfilt
from signals import RATE, buzz, gain, in_noise, noise, si_sdr

import cmfsep
from cmfsep import CmfsepError, Separator, Settings, Turn
from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization import frames, naming, pipeline
from cmfsep.diarization.enrolled import Sample


def separate(mixture, bases=None, labels=(), rate=RATE, threads=None, **settings):
    separator = Separator(bases, Settings(effort="fast", **settings), threads=threads)
    recording = ArrayRecording(mixture, rate, "talk")
    survey = separator.survey(recording, labels=labels)
    stems = np.concatenate(list(separator.stream(recording, survey=survey)), axis=1)[:, :, 0]
    np.testing.assert_allclose(stems.sum(axis=0), mixture, atol=1e-5)
    return dict(zip(survey.names, stems, strict=True)), survey


def leak(stems, talk):
    """The worst stem's level while its talker is silent, in dB against the mixture's."""
    levels = []
    for name, stem in stems.items():
        silent = np.ones(len(stem), bool)
        for start, end, _ in (turn for turn in talk.turns if turn.name == name):
            silent[max(int((start - 0.3) * RATE), 0) : int((end + 0.3) * RATE)] = False
        levels.append(10 * np.log10(np.sum(stem[silent] ** 2) / np.sum(talk.mixture[silent] ** 2) + 1e-9))
    return max(levels)


def named(stems, *names):
    return dict(zip(names, stems.values(), strict=False))


@pytest.fixture(scope="module")
def clips(speech):
    """Half a minute of each voice. Carlo is slowed to a man's usual pitch."""
    carlo = soxr.resample(speech("carlo", "train")[: 24 * RATE], RATE, 1.3 * RATE)
    return {"allison": speech("allison", "train")[: 30 * RATE], "carlo": carlo}


@pytest.fixture(scope="module")
def talk(clips):
    return cmfsep.mix_conversation(clips, RATE, overlap=0.15)


@pytest.fixture(scope="module")
def samples(speech):
    """Bases from other speech of theirs."""
    carlo = soxr.resample(speech("carlo", "train")[-20 * RATE :], RATE, 1.3 * RATE)
    return {
        "allison": cmfsep.train(speech("allison", "train")[-25 * RATE :], RATE),
        "carlo": cmfsep.train(carlo, RATE),
    }


@pytest.fixture(scope="module")
def counted(talk):
    return separate(talk.mixture, talkers=2)


def test_a_count_is_enough_and_talkers_are_numbered_as_they_appear(talk, counted):
    stems, survey = counted
    assert list(stems) == ["talker-1", "talker-2"]
    assert gain(named(stems, "allison", "carlo"), talk.references) > 12
    assert leak(named(stems, "allison", "carlo"), talk) < -25
    assert survey.notes == []


def test_the_turns_are_the_true_ones(talk, counted):
    def speaking(turns, name):
        times = np.arange(0, len(talk.mixture) / RATE, 0.01)
        return np.any([(start < times) & (times < end) for start, end, who in turns if who == name], axis=0)

    for found, true in ("talker-1", "allison"), ("talker-2", "carlo"):
        assert np.mean(speaking(counted[1].turns, found) == speaking(talk.turns, true)) > 0.9


def test_the_turns_can_be_given_back(talk, counted):
    stems, _ = separate(talk.mixture, labels=counted[1].turns)
    assert gain(named(stems, "allison", "carlo"), talk.references) > 12


def test_threads_do_not_change_a_bit(talk, counted):
    stems, _ = separate(talk.mixture, talkers=2, threads=1 if Separator().threads.count > 1 else 2)
    np.testing.assert_array_equal(stems["talker-1"], counted[0]["talker-1"])


def test_a_part_is_separated_as_it_is_in_the_whole(talk, counted):
    separator, recording = (
        Separator(settings=Settings(effort="fast")),
        ArrayRecording(talk.mixture, RATE, "talk"),
    )
    part = np.concatenate(list(separator.stream(recording, survey=counted[1], start=20, end=35)), axis=1)
    assert si_sdr(part[0], counted[0]["talker-1"][20 * RATE : 35 * RATE]) > 15


def test_bases_do_better_when_they_adapt(talk, samples):
    (adapted, _), (plain, _) = (
        separate(talk.mixture, samples, adapt=adapt, correction=False) for adapt in (True, False)
    )
    assert gain(adapted, talk.references) > gain(plain, talk.references) + 0.3
    assert leak(adapted, talk) < -25 < leak(plain, talk)


@pytest.mark.parametrize("hint", ["late labels", "a few labels", "one label", "one sample"])
def test_other_hints(talk, samples, hint):
    carlo, end = [turn for turn in talk.turns if turn.name == "carlo"][:3], len(talk.mixture) / RATE
    options = {
        "late labels": {"labels": [(min(a + 0.4, end), b + 0.4, name) for a, b, name in talk.turns]},
        "a few labels": {"labels": talk.turns[:4]},
        "one label": {"labels": carlo},
        "one sample": {"bases": {"carlo": samples["carlo"]}, "talkers": 2},
    }
    stems, _ = separate(talk.mixture, **options[hint])
    stems = {"carlo": stems.pop("carlo"), "allison": stems.popitem()[1]}
    assert gain(stems, talk.references) > 11
    assert leak(stems, talk) < -22


def test_three_talkers_in_a_room_at_another_rate(clips, speech):
    clips = {**clips, "child": soxr.resample(speech("allison", "train")[-30 * RATE :], 1.3 * RATE, RATE)}
    decay = np.exp(-np.arange(3000) / 700)
    rooms = {
        name: np.r_[1, np.random.default_rng(n).normal(0, 0.04, 3000) * decay] for n, name in enumerate(clips)
    }
    talk = cmfsep.mix_conversation(clips, RATE, overlap=0.1, rooms=rooms)
    truth = {name: soxr.resample(part, RATE, 11025) for name, part in talk.references.items()}
    stems, _ = separate(sum(truth.values()), rate=11025, talkers=3)
    # The child is Allison sped up, so her raised voice can pass for the child's first word.
    assert (
        max(gain(named(stems, "allison", *order), truth) for order in permutations(["carlo", "child"])) > 13
    )


def test_a_room_gets_a_longer_window_unless_the_user_chose_one(talk, counted, samples):
    room = np.random.default_rng(0).normal(0, 0.04, 6000) * np.exp(-np.arange(6000) / 1000)
    recording = ArrayRecording(fftconvolve(talk.mixture, np.r_[1, room]), RATE, "talk")
    free, chosen = (
        Separator(samples, Settings(effort="fast", hop=hop)).survey(recording) for hop in (None, 0.016)
    )
    assert free.stft.size > chosen.stft.size == counted[1].stft.size


def test_a_long_recording_is_learned_from_a_sample_and_followed_in_chunks(talk, monkeypatch):
    monkeypatch.setitem(pipeline.EXCERPT_SECONDS, "fast", 32)
    monkeypatch.setattr(frames, "CHUNK_FRAMES", 300)
    stems, _ = separate(talk.mixture, labels=talk.turns[-3:])
    assert gain(stems, talk.references) > 9


def test_a_short_word_under_the_others_speech_stays_with_its_talker(talk, speech):
    words, places = [], []
    for number, (start, end, name) in enumerate(talk.turns):
        middle = int((start + end) / 2 * RATE)
        if name == "carlo" and not talk.references["allison"][middle - RATE // 2 : middle + RATE].any():
            second = speech("allison", "train")[(40 + number) * RATE :][: 2 * RATE]
            loudest = np.convolve(second**2, np.ones(6400), "valid").argmax()
            words.append(second[loudest : loudest + 6400] * np.hanning(6400) ** 0.3)
            places.append(slice(middle, middle + 6400))
    mixture = talk.mixture.copy()
    for word, place in zip(words, places, strict=True):
        mixture[place] += word * talk.references["allison"].max() / speech("allison", "train").max()
    stems, _ = separate(mixture, talkers=2)
    kept = [
        [stem[place] @ word for stem in stems.values()] for word, place in zip(words, places, strict=True)
    ]
    assert len(kept) >= 3
    assert np.mean([own / (own + lost) for own, lost in kept]) > 0.6


def test_a_talker_who_speaks_once_is_found_and_the_other_is_not_split(speech):
    words = speech("allison", "test-2")[: 5 * RATE // 2]
    stems, _ = separate(np.insert(speech("carlo", "train"), 30 * RATE, words), talkers=2)
    assert si_sdr(stems["talker-2"], np.pad(words, 30 * RATE)) > 15


def test_a_few_seconds_of_each_are_enough(speech):
    gains = []
    for start in range(0, 48, 8):
        clips = {name: speech(name, "train")[start * RATE :][: 7 * RATE] for name in ("allison", "carlo")}
        talk = cmfsep.mix_conversation(clips, RATE, overlap=0.1)
        gains.append(gain(named(separate(talk.mixture, talkers=2)[0], *clips), talk.references))
    assert np.median(gains) > 4


def test_with_no_hint_talkers_are_counted_and_a_jingle_is_nobodys(talk):
    jingle = np.concatenate(
        [buzz(220 * 2 ** (n % 5 / 6), [0, 1], 5000) * np.hanning(5000) for n in range(16)]
    )
    jingle *= talk.mixture.std() / jingle.std()
    stems, survey = separate(np.r_[jingle, talk.mixture].astype(np.float32))
    assert (list(stems), survey.notes) == (["talker-1", "talker-2", "other"], [])
    assert survey.turns[0].start > 4.5 and si_sdr(stems["other"][: len(jingle)], jingle) > 10
    spoken = {name: stem[len(jingle) :] for name, stem in named(stems, "allison", "carlo").items()}
    assert gain(spoken, talk.references) > 12


def test_the_demos_two_like_voices_are_counted(speech):
    talk = cmfsep.mix_conversation({name: speech(name, "train") for name in ("allison", "carlo")}, RATE)
    assert (
        Separator(None, Settings(effort="fast")).survey(ArrayRecording(talk.mixture, RATE, "")).plan.talkers
        == 2
    )


def test_music_alone_stays_whole_and_has_no_talker():
    notes = [buzz(196 * 2 ** (n * 5 % 12 / 12), [0, 1, 2], 6000) * np.hanning(6000) for n in range(30)]
    melody = np.concatenate(notes).astype(np.float32)
    stems, survey = separate(melody)
    np.testing.assert_allclose(stems["other"], melody, atol=1e-5)
    assert survey.plan.talkers == 0 and "too little speech was found" in survey.notes[0]


def test_one_word_is_a_talker_in_a_brief_clip_and_not_in_a_long_one(speech):
    word = speech("allison", "test-2")[:RATE]
    counts = [separate(np.pad(word, seconds * RATE))[1].plan.talkers for seconds in (1, 15)]
    assert counts == [1, 0]


@pytest.mark.parametrize("change", ["a fan starts", "a telephone takes over"])
def test_a_change_of_background_or_channel_makes_no_second_talker(clips, change):
    first, second = np.split(clips["allison"], 2)
    if change == "a fan starts":
        second = in_noise(second, 8)
    else:
        second = sosfilt(butter(4, [300, 3400], "band", fs=RATE, output="sos"), second)
    assert separate(np.r_[first, second].astype(np.float32))[1].plan.talkers == 1


def test_a_wrong_result_and_its_turns_are_rated_lower_than_a_right_one(talk, counted):
    right, wrong = counted[1], separate(talk.mixture, talkers=1)[1]
    assert wrong.confidence < 0.5 < right.confidence
    assert len(right.turn_confidences) == len(right.turns)
    assert np.median(right.turn_confidences) > max(np.median(wrong.turn_confidences), 0.8)


def test_an_unsure_match_keeps_its_number_and_the_message_names_it(talk, samples, monkeypatch):
    monkeypatch.setattr(naming, "SURE", 1)
    stems, survey = separate(talk.mixture, {"carlo": samples["carlo"]}, talkers="auto")
    assert survey.matches["carlo"].stem == "talker-2" and survey.matches["carlo"].probability > 0.8
    assert np.abs(stems["carlo"]).max() < 1e-3 and "carlo is empty, but talker-2 is" in survey.notes[0]


def test_the_command_reports_its_probabilities(cli, write_audio, talk, clips, tmp_path):
    files = write_audio("talk.wav", talk.mixture), "-b", write_audio("carlo.wav", clips["carlo"])
    row = json.loads(
        cli("separate", *files, "--talkers", 2, "--effort", "fast", "-o", tmp_path, "--json").stdout
    )
    assert row["matches"]["carlo"]["stem"] == "carlo"
    assert 0.5 < row["confidence"] <= row["matches"]["carlo"]["probability"]
    assert {turn["name"] for turn in row["turns"]} == {"carlo", "talker-1"}
    assert all(turn["start"] < turn["end"] and 0 < turn["confidence"] < 1 for turn in row["turns"])


def test_talk_that_is_played_again_and_again_gains_no_talkers(talk):
    recording = ArrayRecording(np.tile(talk.mixture[: 15 * RATE + 77], 12), RATE, "loop")
    assert Separator(None, Settings(effort="fast")).survey(recording).plan.talkers == 2


def test_one_talker_is_not_split_and_is_cleaned(clips):
    stems, survey = separate(in_noise(clips["allison"], 10))
    assert list(stems) == ["talker-1", "other"] and {turn.name for turn in survey.turns} == {"talker-1"}
    assert si_sdr(stems["talker-1"], clips["allison"]) > 13


@pytest.mark.parametrize("talkers", [None, "auto"])
def test_a_name_goes_to_its_owner(talk, samples, talkers):
    stems, _ = separate(talk.mixture, {"allison": samples["allison"]}, talkers=talkers)
    assert si_sdr(stems["allison"], talk.references["allison"]) > 12


def test_a_name_does_not_go_to_a_stranger(clips, samples):
    stems, survey = separate(clips["carlo"], {"allison": samples["allison"]}, talkers="auto")
    assert np.abs(stems["allison"]).max() < 1e-3 and "allison is empty" in survey.notes[0]


def test_a_stranger_in_place_of_the_expected_talker_is_reported(clips, samples):
    (note,) = separate(clips["carlo"], {"allison": samples["allison"]})[1].notes
    assert "allison is empty" in note or "allison may be someone else" in note


def test_factorised_bases_name_their_talkers(talk, clips):
    bases = {
        n: cmfsep.train(clips[n][: 10 * RATE], RATE, method="factorize", rank=20)
        for n in ("carlo", "allison")
    }
    assert gain(separate(talk.mixture, bases)[0], talk.references) > 10


def test_two_who_always_overlap_are_not_made_worse_and_are_told_to_give_samples(clips):
    truth = {name: clip[: 20 * RATE] for name, clip in clips.items()}
    stems, survey = separate(sum(truth.values()), talkers=2)
    assert gain(named(stems, *truth), truth) > -0.5 and "sample" in survey.notes[0]


def test_a_sampled_talker_who_is_never_alone_is_not_taken_to_be_away(clips, samples):
    truth = {"allison": clips["allison"][: 22 * RATE], "carlo": 0.12 * clips["carlo"][: 22 * RATE]}
    stems, survey = separate(sum(truth.values()), samples)
    assert not survey.notes and gain(stems, truth) > 5


def test_with_no_hint_a_quieter_voice_that_is_never_alone_is_reported(clips):
    mixture = clips["allison"][: 22 * RATE] + 0.35 * clips["carlo"][: 22 * RATE]
    assert "give a sample of each" in separate(mixture)[1].notes[0]


def test_turns_are_kept_in_a_babble(talk, speech):
    crowd = [
        np.resize(
            soxr.resample(np.roll(speech(name, "train"), 99_999 * n), RATE, RATE * slower), len(talk.mixture)
        )
        for name in ("allison", "carlo")
        for n, slower in enumerate((0.9, 1.1, 1.2, 1.45, 1.6))
    ]
    babble = sum(crowd) * 0.35 * talk.mixture.std() / sum(crowd).std()
    stems, survey = separate(talk.mixture + babble, talkers=2)
    assert not survey.notes and min(map(si_sdr, stems.values(), talk.references.values())) > 4


def test_too_low_a_count_is_reported(clips, speech):
    child = soxr.resample(speech("carlo", "train")[-30 * RATE :], 1.3 * RATE, RATE)
    talk = cmfsep.mix_conversation({**clips, "child": child}, RATE, overlap=0.05)
    _, survey = separate(talk.mixture, talkers=2)
    assert survey.confidence < 0.5 and "may hold two people; try --talkers auto" in survey.notes[0]
    assert separate(talk.mixture, talkers="auto")[1].plan.talkers == 3


def test_a_count_that_is_too_high_is_reported(talk):
    _, survey = separate(talk.mixture, talkers=3)
    assert any("sound alike" in note or "is empty" in note for note in survey.notes)


def test_a_talker_with_bases_who_never_speaks_gets_nothing(clips, samples):
    stems, _ = separate(clips["carlo"], samples)
    assert si_sdr(stems["carlo"], clips["carlo"]) > 30


def test_sources_that_never_pause_are_not_cut_into_turns(clips, samples):
    _, survey = separate(sum(clip[: 25 * RATE] for clip in clips.values()), samples)
    assert [stage.engine for stage in survey.plan.stages] == ["factorisation"]
    assert {turn.name for turn in survey.turns} == {"allison", "carlo"}


@pytest.mark.parametrize("trained", [True, False])
def test_a_background_comes_off_the_talkers(talk, samples, trained):
    hiss = noise(len(talk.mixture)) * talk.mixture.std() / 3
    bases = {**samples, "hiss": cmfsep.train(noise(5 * RATE, seed=1), RATE)}
    stems, survey = separate(
        talk.mixture + hiss, **({"bases": bases} if trained else {"talkers": 2, "other": True})
    )
    stems = named(stems, "allison", "carlo", "hiss")
    assert survey.plan.stages[-1].background
    assert si_sdr(stems.pop("hiss"), hiss) > 2
    assert min(si_sdr(stem, talk.references[name]) for name, stem in stems.items()) > 8


def test_a_lone_label_on_a_noise_marks_a_sample_of_it(speech):
    voice = np.pad(speech("carlo", "test-1"), (3 * RATE, 0))
    mixture = voice + noise(len(voice)) * voice.std()
    stems, _ = separate(mixture, labels=[Turn(0, 2.8, "hiss")])
    assert si_sdr(stems["other"], voice) > 5


def test_labels_that_all_miss_the_speech_are_refused(talk):
    with pytest.raises(CmfsepError, match="none under any label"):
        separate(np.pad(talk.mixture, (6 * RATE, 0)), labels=[Turn(0, 2, "anna"), Turn(2.5, 4, "ben")])


def test_strangers_who_must_share_a_stem_are_reported(talk, samples, monkeypatch):
    monkeypatch.setattr(Sample, "matches", lambda _, talkers, channel: np.full(len(talkers), -6))
    _, survey = separate(talk.mixture, {"child": samples["carlo"]}, talkers=2)
    assert "talker-1 may hold two people" in survey.notes[0] and "child is empty" in survey.notes[1]


def test_silence_has_no_turns_and_says_so():
    stems, survey = separate(np.zeros(RATE, np.float32), talkers=3)
    assert (len(stems), survey.turns) == (3, [])
    assert survey.notes == ["talk: is not separated into talkers, as too little speech was found in it"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": 3}, "not a list"),
        ({"labels": [(0, 1)]}, "not a list"),
        ({"labels": [(0, 0.5, "a"), (5, 6, "b")]}, "start of label 2"),
        ({"labels": [(0.5, 0.1, "a")]}, "end of label 1"),
        ({"labels": [(0, 1, 7)]}, "name of label 1"),
        ({"labels": [(0, 1, "a"), (0, 1, "b")], "talkers": 1}, "at most the 1 talkers"),
        ({"talkers": 2, "adapt": False}, "need adaptation"),
        ({"talkers": (3, 2)}, "most of talkers"),
        ({"talkers": "many"}, "expected a number such as 2"),
        ({"talkers": "2"}, "expected a number such as 2"),
        ({"talkers": [1, 2]}, "a tuple such as"),
    ],
)
def test_bad_hints_are_named(options, message):
    with pytest.raises(CmfsepError, match=message):
        cmfsep.separate(np.ones(RATE), RATE, **options)
