"""The three settings of the one solver."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Budget:
    pitches: int  # copies of a minute of training audio, each at another pitch
    pitch_step: float  # between those copies, as a ratio less one
    stride: int  # training frames from one basis to the next
    shortlist: int  # bases that a frame keeps of each source
    together: int  # frames that share those
    steps: int  # multiplicative steps on them
    candidates: int  # of these, the waveforms that learned phase tries to align
    atoms: int  # and the ones it then fits
    rounds: tuple[int, ...]  # of learned phase; between two entries the weights are fitted again
    kameoka_steps: int
    literal: bool = False  # every training frame is a basis, at its own pitch only
    plain: bool = False  # the magnitudes are bases times weights, as in the papers


BUDGETS = {
    "fast": Budget(
        pitches=3, pitch_step=0.04, stride=4, shortlist=64, together=2, steps=9,
        candidates=16, atoms=12, rounds=(2,), kameoka_steps=5,
    ),
    "normal": Budget(
        pitches=5, pitch_step=0.03, stride=3, shortlist=128, together=2, steps=18,
        candidates=24, atoms=16, rounds=(2, 2), kameoka_steps=10,
    ),
    "best": Budget(
        pitches=13, pitch_step=0.015, stride=2, shortlist=256, together=1, steps=39,
        candidates=96, atoms=32, rounds=(3, 3, 3, 3), kameoka_steps=20,
    ),
}  # fmt: skip
