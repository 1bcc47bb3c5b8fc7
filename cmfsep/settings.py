"""The choices that a separation offers. Free of NumPy, so that the command line can list them quickly."""

from dataclasses import dataclass
from numbers import Number
from typing import Literal

from cmfsep.arguments import check_choice, check_flag, check_number, check_whole
from cmfsep.errors import CmfsepError
from cmfsep.stems import MAX_SOURCES, OTHER

Model = Literal["cmf", "nmf", "kameoka"]
Effort = Literal["fast", "normal", "best"]
Cost = Literal["kl", "euclidean"]
Resynthesis = Literal["mixture", "model"]
Talkers = int | Literal["auto"] | tuple[int, int]

MAX_TALKERS = 16
MAX_STEPS = 10_000
MAX_SPARSITY = 1000
MAX_HOP_SECONDS = 1
LATENCIES = 32, 48, 64  # A live stream may wait 2, 3 or 4 hops of the default window, here in milliseconds.
LUFS = -16  # A level mix is this loud unless the user says otherwise. Podcasts are published at it.
QUIETEST_LUFS = -40
LOUDEST_LUFS = -10  # The limiter would crush speech that is louder than this.
RECOGNISER = "openai/whisper-small"
ASR = ("torch", "transformers")  # A recogniser needs these modules, which the asr extra installs.


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to separate.

    model: "cmf" gives each source a phase learned from its training audio, "nmf" keeps the mixture's
        phase, and "kameoka" fits a free phase to every basis.
    effort: trades time for quality.
    cost: what the weights minimise under "cmf" and "nmf". Kameoka's cost is always Euclidean.
    resynthesis: "mixture" shares out what the model misses, so that the stems sum to the mixture;
        "model" is the copy-to-train paper's resynthesis from the model alone.
    other: add a catch-all source, learned from the mixture. A lone trained source always gets one.
    other_name: what the catch-all's stem is called.
    dereverb: take the room's late echo off the voices. It goes to the catch-all's stem.
    correction: let a small network correct what "cmf" makes of voices that overlap.
    components: with no trained source, factorise the mixture itself into this many stems ("no-train").
    talkers: how many people speak, including those with bases or labels: a number, "auto", or (least, most).
        The others are found in the mixture. With no bases and no labels, the default is "auto".
    adapt: find who speaks when, and learn from the mixture itself. Without it the bases are used as they are.

    The rest are for experiments, and by default follow the model and the effort.

    sparsity: the penalty on the weights.
    steps: how many multiplicative updates fit the weights, or Kameoka's model.
    hop: the time between frames, in seconds. It must be a half, a quarter or an eighth of the bases' window.
    literal: copy every audible training frame as a basis, and add no pitch-shifted copies.
    """

    model: Model = "cmf"
    effort: Effort = "normal"
    cost: Cost = "kl"
    resynthesis: Resynthesis = "mixture"
    other: bool = False
    other_name: str = OTHER
    dereverb: bool = False
    correction: bool = True
    components: int | None = None
    talkers: Talkers | None = None
    adapt: bool = True
    sparsity: float | None = None
    steps: int | None = None
    hop: float | None = None
    literal: bool = False

    def __post_init__(self) -> None:
        check_choice("model", self.model, Model)
        check_choice("effort", self.effort, Effort)
        check_choice("cost", self.cost, Cost)
        check_choice("resynthesis", self.resynthesis, Resynthesis)
        for name in ("other", "dereverb", "correction", "adapt", "literal"):
            check_flag(name, getattr(self, name))
        if not isinstance(self.other_name, str) or not self.other_name:
            raise CmfsepError(f"other_name is {self.other_name!r}; expected a name")
        if self.components is not None:
            check_whole("components", self.components, 2, MAX_SOURCES)
        if self.steps is not None:
            check_whole("steps", self.steps, 1, MAX_STEPS)
        if self.talkers is not None:
            _check_talkers(self.talkers)
        if self.sparsity is not None:
            check_number("sparsity", self.sparsity, 0, MAX_SPARSITY)
        if self.hop is not None:
            check_number("hop", self.hop, 0, MAX_HOP_SECONDS)

    @property
    def of_factorisation(self) -> list[str]:
        """The names of the settings that are not at their defaults, and that only a factorisation uses."""
        names = ["cost", "resynthesis", "sparsity", "steps", "literal"]
        if self.model == "kameoka":
            names.append("model")
        return [name for name in names if getattr(self, name) != getattr(Settings, name)]

    @property
    def euclidean(self) -> bool:
        return self.cost == "euclidean" or self.model == "kameoka"


def _check_talkers(talkers: object) -> None:
    is_numpy_scalar = getattr(talkers, "shape", None) == ()
    if isinstance(talkers, tuple) and len(talkers) == 2:
        check_whole("the least of talkers", talkers[0], 1, MAX_TALKERS)
        check_whole("the most of talkers", talkers[1], talkers[0], MAX_TALKERS)
    elif isinstance(talkers, Number) or is_numpy_scalar:
        check_whole("talkers", talkers, 1, MAX_TALKERS)
    elif str(talkers) != "auto":
        raise CmfsepError(
            f'talkers is {talkers!r}; expected a number such as 2, "auto", or a tuple such as (2, 4)'
        )
