"""The choices that a separation offers. Free of NumPy, so that the command line can list them quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Literal

from cmfsep.arguments import check_choice, check_flag, check_number, check_whole
from cmfsep.errors import CmfsepError
from cmfsep.stems import MAX_SOURCES, OTHER

Model = Literal["cmf", "nmf", "kameoka"]
Effort = Literal["fast", "normal", "best"]
Cost = Literal["kl", "euclidean"]
Resynthesis = Literal["mixture", "model"]

MAX_TALKERS = 16
MAX_STEPS = 10_000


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
    components: with no trained source, factorise the mixture itself into this many stems ("no-train").
    talkers: how many people speak, those with bases or labels among them. The rest are found in the mixture.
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
    components: int | None = None
    talkers: int | None = None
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
        for name in ("other", "adapt", "literal"):
            check_flag(name, getattr(self, name))
        if not isinstance(self.other_name, str) or not self.other_name:
            raise CmfsepError(f"other_name is {self.other_name!r}; expected a name")
        wholes = {"components": (2, MAX_SOURCES), "talkers": (1, MAX_TALKERS), "steps": (1, MAX_STEPS)}
        for name, limits in wholes.items():
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), *limits)
        for name, most in {"sparsity": 1000, "hop": 1}.items():
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, most)

    @property
    def euclidean(self) -> bool:
        return self.cost == "euclidean" or self.model == "kameoka"


def stem_names(trained: Sequence[str], settings: Settings, labelled: Sequence[str] = ()) -> list[str]:
    """The stems, in order, that separating gives with sources of these names. A label may name bases."""
    known = list(dict.fromkeys([*trained, *labelled]))
    if settings.components is not None:
        if known or settings.other or settings.talkers:
            raise CmfsepError(
                "no-train learns everything from the mixture; give it no bases, labels, talkers or catch-all"
            )
        digits = len(str(settings.components))
        return [f"component-{number:0{digits}}" for number in range(1, settings.components + 1)]
    if not known and not settings.talkers:
        raise CmfsepError("nothing was said of the sources; give a number of talkers, labels or bases")
    if (labelled or settings.talkers) and not settings.adapt:
        raise CmfsepError("labels and a number of talkers need adaptation, which is turned off")
    most = MAX_TALKERS if labelled else MAX_SOURCES
    if len(known) > (settings.talkers or most):
        limit = f"the {settings.talkers} talkers that were counted" if settings.talkers else most
        raise CmfsepError(f"{len(known)} sources have bases or labels; expected at most {limit}")
    taken = {name.casefold() for name in known}
    numbered = (name for number in count(1) if (name := f"talker-{number}") not in taken)
    names = [*known, *islice(numbered, (settings.talkers or len(known)) - len(known))]
    if len(names) > 1 and not settings.other:
        return names
    if settings.other_name.casefold() in (name.casefold() for name in names):
        raise CmfsepError(
            f"a source is named {settings.other_name!r}, which is the catch-all's name; rename one"
        )
    return [*names, settings.other_name]
