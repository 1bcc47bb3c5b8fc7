"""The choices that a separation offers. Free of NumPy, so that the command line can list them quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from cmfsep.errors import CmfsepError

Model = Literal["cmf", "nmf", "kameoka"]
Effort = Literal["fast", "normal", "best"]
Cost = Literal["kl", "euclidean"]
Resynthesis = Literal["mixture", "model"]
Method = Literal["copy", "factorize"]

OTHER = "other"  # the stem that takes whatever the trained sources do not explain
MAX_SOURCES = 100
MIN_RATE = 1000  # Hz
WINDOW, MIN_WINDOW, MAX_WINDOW = 0.064, 0.016, 0.256  # seconds
RANK, MAX_RANK = 100, 1000  # of factorised bases
MAX_SECONDS = 600  # of training audio that one source keeps


def check_choice(name: str, value: object, choices: object) -> None:
    """Refuse a value that is not one of a Literal type's."""
    if value not in get_args(choices):
        raise CmfsepError(f"{name} is {value!r}; expected one of {', '.join(get_args(choices))}")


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
    components: with no trained source, factorise the mixture itself into this many stems ("no-train").
    """

    model: Model = "cmf"
    effort: Effort = "normal"
    cost: Cost = "kl"
    resynthesis: Resynthesis = "mixture"
    other: bool = False
    components: int | None = None

    def __post_init__(self) -> None:
        check_choice("model", self.model, Model)
        check_choice("effort", self.effort, Effort)
        check_choice("cost", self.cost, Cost)
        check_choice("resynthesis", self.resynthesis, Resynthesis)
        if self.components is not None and not 2 <= self.components <= MAX_SOURCES:
            raise CmfsepError(f"{self.components} components were asked for; expected 2 to {MAX_SOURCES}")

    @property
    def euclidean(self) -> bool:
        return self.cost == "euclidean" or self.model == "kameoka"


def stem_names(trained: Sequence[str], settings: Settings) -> list[str]:
    """The stems that separating with these trained sources gives, in order."""
    if settings.components is not None:
        if trained or settings.other:
            raise CmfsepError(
                "no-train learns everything from the mixture; give it no bases and no catch-all"
            )
        digits = len(str(settings.components))
        return [f"component-{number:0{digits}}" for number in range(1, settings.components + 1)]
    if not trained:
        raise CmfsepError("no bases were given; train a source first, or ask for no-train components")
    if len(trained) > MAX_SOURCES:
        raise CmfsepError(f"{len(trained)} sources were given; expected at most {MAX_SOURCES}")
    if len(trained) > 1 and not settings.other:
        return list(trained)
    if OTHER in (name.lower() for name in trained):
        raise CmfsepError(f"a source is named {OTHER!r}, which is the catch-all's name; rename its bases")
    return [*trained, OTHER]
