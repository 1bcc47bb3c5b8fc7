"""The three settings of the one solver."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    pitches: int  # copies of a minute of training audio, each at another pitch
    pitch_step: float  # between those copies, as a ratio less one
    stride: int  # every so-manieth training frame is a basis
    shortlist: int  # bases that a frame keeps of each source
    steps: int  # multiplicative steps on them
    candidates: int  # of these, the waveforms that learned phase tries to align
    atoms: int  # and the ones it then fits
    rounds: tuple[int, ...]  # of learned phase; between two entries the weights are fitted again
    kameoka_steps: int


# fmt: off
BUDGETS = {
    #                pitches  step stride shortlist steps candidates atoms rounds      kameoka
    "fast":   Budget(3,      0.04,  4,    64,        9,   16,        12,   (2,),          10),
    "normal": Budget(5,      0.03,  3,    128,       18,  32,        16,   (2, 2),        30),
    "best":   Budget(13,     0.015, 2,    384,       39,  96,        32,   (3, 3, 3, 3), 100),
}
# fmt: on
