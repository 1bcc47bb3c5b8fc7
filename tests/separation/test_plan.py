"""Every option reaches every route, and where two routes meet so do their results."""

import json
import logging
import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from signals import RATE, gain, noise

import cmfsep
from cmfsep import CmfsepError, Separator, Settings
from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization import counting, pipeline
from cmfsep.separation import analysis


@pytest.fixture(scope="module")
def talk(speech):
    clips = {name: speech(name, "train")[20 * RATE : 32 * RATE] for name in ("allison", "carlo")}
    return cmfsep.mix_conversation(clips, RATE, overlap=0.25)


@pytest.fixture(scope="module")
def run(talk, speech):
    """run(route, **changes) gives the engines and the stems."""
    audio = {name: speech(name, "train")[: 6 * RATE] for name in ("allison", "carlo")}
    bases = {name: cmfsep.train(x, RATE) for name, x in (audio | {"hiss": noise(RATE, seed=1)}).items()}
    clicks = np.convolve(np.arange(len(talk.mixture)) % 9000 == 0, noise(50), "same")
    mixture = talk.mixture + 0.01 * noise(len(talk.mixture)) + 0.1 * clicks

    @cache
    def separate(route, shift=0, **changes):
        sampled, labelled, options, seconds, _ = ROUTES[route]
        x, end = mixture[: seconds * RATE], min(seconds, len(mixture) / RATE)
        labels = [(a + shift, b + shift, n) for a, b, n in talk.turns if n in labelled and b + shift < end][
            :3
        ]
        settings = Settings(**{"effort": "fast", **options, **changes})
        separator, recording = (
            Separator({n: bases[n] for n in sampled}, settings),
            ArrayRecording(x, RATE, ""),
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pipeline, "CLASSIFIER_STEPS", 30)
            # So little of two like voices may be counted as one, and these tests are about the routes.
            patch.setattr(counting, "DISTINCT", -3)
            survey = separator.survey(recording, labels=labels, turns=False)
        stems = np.concatenate(list(separator.stream(recording, survey=survey, end=8)), axis=1)
        return [stage.engine for stage in survey.plan.stages], dict(zip(survey.names, stems, strict=True))

    return separate


BOTH = ("allison", "carlo")
ROUTES = {  # samples, labels, settings, seconds, and the engines that they lead to
    "no-train": ((), (), {"components": 12}, 2, ["no-train"]),
    "two samples": (BOTH, (), {}, 2, ["factorisation"]),
    "a voice and a noise": (("carlo", "hiss"), (), {}, 3, ["denoiser"]),
    "a voice": (("carlo",), (), {"adapt": False}, 2, ["denoiser"]),
    "one talker": ((), (), {"talkers": 1}, 2, ["denoiser"]),
    "a label": ((), ("allison",), {}, 19, ["diarization"]),
    "a label and its count": ((), ("allison",), {"talkers": 1}, 19, ["diarization"]),
    "a label and its sample": (("allison",), ("allison",), {}, 19, ["diarization"]),
    "no hint": ((), (), {}, 19, ["diarization"]),
    "a count": ((), (), {"talkers": 2}, 16, ["diarization"]),
    "labels and a noise": (("hiss",), BOTH, {}, 16, ["diarization"]),
    "samples that take turns": (BOTH, (), {}, 19, ["factorisation", "diarization"]),
}
OPTIONS = {
    "model": "kameoka",
    "effort": "normal",
    "cost": "euclidean",
    "resynthesis": "model",
    "other": True,
    "sparsity": 5,
    "steps": 2,
    "hop": 0.032,
    "literal": True,
    "shift": 4,  # of the labels' times
}
REFUSED = {("no-train", "other"), ("no-train", "literal")}
REFUSED |= {
    ("one talker", option) for option in ("model", "cost", "resynthesis", "sparsity", "steps", "literal")
}


def applies(route, option):
    """One talker with no sample has one effort, and a lone source has its catch-all already."""
    sampled, labelled, *_ = ROUTES[route]
    lone = route == "one talker" or len({*sampled, *labelled}) == 1
    return {"shift": labelled, "other": not lone, "effort": route != "one talker"}.get(option, True)


@pytest.mark.parametrize(("route", "option"), [(r, o) for r in ROUTES for o in OPTIONS if applies(r, o)])
def test_every_option_is_honoured_or_refused_on_every_route(run, route, option):
    engines, plain = run(route)
    assert engines == ROUTES[route][-1]
    if (route, option) in REFUSED:
        with pytest.raises(CmfsepError):
            run(route, **{option: OPTIONS[option]})
        return
    stems = run(route, **{option: OPTIONS[option]})[1]
    assert option != "other" or np.abs(stems["other"]).max() > 1e-3
    assert max(np.abs(stems[name] - plain[name]).max() for name in plain) > 1e-3


@pytest.mark.parametrize("seconds", analysis.LONG_ENOUGH_SECONDS)
def test_one_sample_more_changes_little(talk, brief_voices, seconds):
    gains = []
    for length in (seconds * RATE - 1, seconds * RATE + 1):
        truth = {name: part[:length] for name, part in talk.references.items()}
        gains.append(gain(cmfsep.separate(sum(truth.values()), RATE, brief_voices, effort="fast"), truth))
    assert np.ptp(gains) < 0.7


@pytest.fixture(scope="module")
def surveyed(talk, brief_voices):
    recording = ArrayRecording(talk.mixture, RATE, "talk")

    @cache
    def survey(hint, hop):
        chosen = Settings(effort="fast", hop=hop, talkers=2 if hint == "count" else None)
        separator = Separator(brief_voices if hint == "samples" else None, chosen)
        return separator, recording, separator.survey(recording, labels=talk.turns * (hint == "labels"))

    return survey


@settings(max_examples=150)
@example(hint="count", hop=0.008, turn=1, early=0, length=0.2)
@given(
    hint=st.sampled_from(["count", "labels", "samples"]),
    hop=st.sampled_from([0.008, 0.032]),
    turn=st.integers(0, 20),
    early=st.floats(-0.1, 0.3),
    length=st.floats(0.001, 0.5),
)
def test_a_preview_may_end_anywhere_near_the_start_of_a_turn(surveyed, hint, hop, turn, early, length):
    separator, recording, survey = surveyed(hint, hop)
    end = max(survey.turns[turn % len(survey.turns)].start - early, 0.6)
    stems = np.concatenate(list(separator.stream(recording, survey=survey, start=end - length, end=end)), 1)
    whole = recording.samples[round((end - length) * RATE) : round(end * RATE)]
    np.testing.assert_allclose(stems.sum(axis=0), whole, atol=1e-5)


def test_python_callers_hear_the_commands_notes(caplog):
    with caplog.at_level(logging.WARNING, "cmfsep"):
        cmfsep.separate(np.zeros(RATE), RATE, talkers=2)
    assert caplog.messages == [
        "the mixture: is not separated into talkers, as too little speech was found in it"
    ]


def test_a_used_separator_can_be_pickled(brief_voices, two_voices):
    separator = Separator(brief_voices, Settings(effort="fast"), threads=3)
    before, copy = separator.separate(two_voices, RATE)["carlo"], pickle.loads(pickle.dumps(separator))
    np.testing.assert_array_equal(copy.separate(two_voices, RATE)["carlo"], before)
    assert copy.threads.count == 3


def test_the_command_reports_the_plan(cli, write_audio, two_voices, tmp_path):
    result = cli("separate", write_audio("a.wav", two_voices), "--talkers", 1, "-o", tmp_path, "--json", "-v")
    rows = [(row["stem"], row["engine"], row["bases"]) for row in json.loads(result.stdout)["plan"]]
    assert rows == [("talker-1", "denoiser", ["universal"]), ("other", "denoiser", ["free"])]
    assert "a.wav: talker-1: denoiser with universal bases: one source is wanted" in result.stderr
