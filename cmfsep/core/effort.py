"""The three settings of the one solver."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Search:
    """steps: the multiplicative updates of all bases' weights. together: the frames that share the result."""

    steps: int
    together: int


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How much work the solver does.

    pitches: the copies that are made of a minute of training audio, each at another pitch.
    pitch_step: the ratio of neighbouring copies' pitches, less one.
    stride: the training frames from one basis to the next.
    shortlist: the bases that a frame keeps of each source.
    search: how a mixture's shortlist is found.
    search_again: the same for a source by itself, which needs less, as no other competes for its frames.
    steps: the multiplicative updates of the shortlisted bases' weights.
    candidates: the shortlisted waveforms that learned phase tries to align.
    atoms: the aligned waveforms that learned phase then fits.
    rounds: the rounds of learned phase. Between two entries the weights are fitted again.
    guided_rounds: the same where those fits start from a guide's estimates. With none, no guide is used.
    literal: whether every training frame is a basis, at its own pitch only.
    plain: whether the magnitudes are just bases times weights, as in the papers.
    """

    pitches: int
    pitch_step: float
    stride: int
    shortlist: int
    search: Search
    search_again: Search
    steps: int
    candidates: int
    atoms: int
    rounds: tuple[int, ...]
    kameoka_steps: int
    guided_rounds: tuple[int, ...] = ()
    literal: bool = False
    plain: bool = False


BUDGETS = {
    "fast": Budget(
        pitches=3, pitch_step=0.04, stride=4, shortlist=64, steps=9,
        search=Search(steps=4, together=2), search_again=Search(steps=4, together=2),
        candidates=16, atoms=12, rounds=(2,), kameoka_steps=5,
    ),
    "normal": Budget(
        pitches=5, pitch_step=0.03, stride=4, shortlist=128, steps=18,
        search=Search(steps=4, together=2), search_again=Search(steps=2, together=4),
        candidates=24, atoms=12, rounds=(2, 2), kameoka_steps=10, guided_rounds=(2, 1),
    ),
    "best": Budget(
        pitches=13, pitch_step=0.015, stride=2, shortlist=256, steps=39,
        search=Search(steps=4, together=1), search_again=Search(steps=4, together=1),
        candidates=96, atoms=32, rounds=(3, 3, 3, 3), kameoka_steps=20, guided_rounds=(3, 3, 3, 3),
    ),
}  # fmt: skip
