from dataclasses import replace

import numpy as np
from scipy.signal import lfilter
from signals import RATE, noise

import cmfsep
from cmfsep.core.effort import BUDGETS
from cmfsep.dsp.bands import Grid
from cmfsep.separation.enrolment import MAX_COPIED_SECONDS, affordable, embed_sample, prepare
from cmfsep.system.threads import Threads

GRID = Grid(513, 15.625)


def enrolled(audio):
    bases = cmfsep.train(audio, RATE)
    return prepare(bases, GRID, BUDGETS["fast"], Threads(), voice=embed_sample(bases).voice > 0.5)


def test_copies_at_other_pitches_keep_the_rooms_colour(speech):
    echoing = lfilter(np.r_[1, np.zeros(99), 0.8], 1, speech("carlo", "train")[: 10 * RATE])
    copies = enrolled(echoing)
    colours = np.log([copy.spectra.mean(axis=0)[10:250] for copy in copies])
    assert len(copies) > 2
    assert np.abs(colours - colours[len(copies) // 2]).max() < 0.4 < colours[0].std()


def test_copies_of_a_note_are_other_notes():
    note = np.sin(2 * np.pi * 1000 * np.arange(5 * RATE) / RATE) + 0.01 * noise(5 * RATE)
    copies = enrolled(note)
    assert len({copy.spectra.mean(axis=0).argmax() for copy in copies}) == len(copies) > 2


def test_literal_copies_are_every_frame_at_one_pitch():
    bases = cmfsep.train(noise(2 * RATE), RATE)
    (only,) = prepare(bases, GRID, replace(BUDGETS["fast"], literal=True), Threads(), voice=True)
    assert len(only.spectra) >= 2 * RATE // 256


def test_many_talkers_are_copied_at_fewer_pitches_and_two_at_all():
    bases, best = cmfsep.train(noise(20 * RATE), RATE), BUDGETS["best"]
    assert affordable(best, [bases] * 2) == best
    copies = prepare(bases, GRID, affordable(best, [bases] * 16), Threads(), voice=True)
    assert MAX_COPIED_SECONDS / 2 < 16 * 20 * len(copies) <= MAX_COPIED_SECONDS
