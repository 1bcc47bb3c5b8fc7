from dataclasses import replace

import numpy as np
from signals import RATE

import cmfsep
from cmfsep.separation import survey


def test_a_stage_split_into_two_halves_gives_the_same_stems(speech, monkeypatch):
    """Each half must take all of the background off its talkers before it is weighted."""
    talkers = {name: speech(name, "train") for name in ("allison", "carlo")}
    talk = cmfsep.mix_conversation(talkers, RATE).mixture[: 30 * RATE]
    mixture = talk + 0.3 * talk.std() * np.random.default_rng(0).standard_normal(len(talk))
    whole = cmfsep.separate(mixture, RATE, talkers=2, other=True, effort="fast")
    make_plan = survey.make_plan

    def in_halves(*arguments):
        plan = make_plan(*arguments)
        (stage,) = plan.stages
        assert stage.background
        return replace(plan, stages=(replace(stage, weight=0.5),) * 2)

    monkeypatch.setattr(survey, "make_plan", in_halves)
    halves = cmfsep.separate(mixture, RATE, talkers=2, other=True, effort="fast")
    for name, stem in whole.items():
        np.testing.assert_allclose(halves[name], stem, atol=1e-4)
