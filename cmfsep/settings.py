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
LATENCIES = 32, 48, 64  # milliseconds, of a live stream
LUFS = -16  # The loudness of a level mix, unless another is asked for. Podcasts are published at it.
QUIETEST_LUFS = -40
LOUDEST_LUFS = -10  # Speech that is louder still would be crushed by the limiter.
RECOGNISER = "openai/whisper-small"
ASR = ("torch", "transformers")  # the modules that it needs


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
    talkers: how many people speak, those with bases or labels among them: a number, "auto", or (least, most).
        The rest are found in the mixture. With no bases and no labels, the default is "auto".
    adapt: find who speaks when, and learn from the mixture itself. Without it the bases are used as they are.

    The rest are for experiments, and by default follow the model and the effort.

    sparsity: the penalty on the weights.
    steps: multiplicative steps on the weights, or of Kameoka's model.
    hop: between frames, in seconds. It must be a half, a quarter or an eighth of the bases' window.
    literal: copied bases are every audible training frame, and no copy at another pitch.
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
        wholes = {"components": (2, MAX_SOURCES), "steps": (1, MAX_STEPS)}
        for name, limits in wholes.items():
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), *limits)
        is_number = isinstance(self.talkers, Number) or getattr(self.talkers, "shape", None) == ()
        is_range = isinstance(self.talkers, tuple) and len(self.talkers) == 2
        if not (self.talkers is None or is_number or is_range or str(self.talkers) == "auto"):
            raise CmfsepError(
                f'talkers is {self.talkers!r}; expected a number such as 2, "auto", or a tuple such as (2, 4)'
            )
        if isinstance(self.talkers, tuple):
            check_whole("the least of talkers", self.talkers[0], 1, MAX_TALKERS)
            check_whole("the most of talkers", self.talkers[1], self.talkers[0], MAX_TALKERS)
        elif is_number:
            check_whole("talkers", self.talkers, 1, MAX_TALKERS)
        for name, most in {"sparsity": 1000, "hop": 1}.items():
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, most)

    @property
    def of_factorisation(self) -> list[str]:
        """Those that are set, and that only a factorisation can honour."""
        names = ["cost", "resynthesis", "sparsity", "steps", "literal"]
        if self.model == "kameoka":
            names.append("model")
        return [name for name in names if getattr(self, name) != getattr(Settings, name)]

    @property
    def euclidean(self) -> bool:
        return self.cost == "euclidean" or self.model == "kameoka"
