"""The stems that a separation's hints allow. Free of NumPy, so that a batch can plan its files quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice

from cmfsep.errors import CmfsepError
from cmfsep.settings import MAX_TALKERS, Settings
from cmfsep.stems import MAX_SOURCES


@dataclass(frozen=True)
class Roster:
    """Which stems there are, or may be, before any audio is read.

    named: the sources that have bases or labels.
    least, most: how many further talkers there may be. They are called talker-1, talker-2 and so on.
    rest: the catch-all if there is one, or the components of no-train.
    counting: whether the number of talkers is to be found in the mixture.
    echo: the stem that takes the room's late echo, if that is removed. It is the catch-all, or has its name.
    """

    named: tuple[str, ...] = ()
    least: int = 0
    most: int = 0
    rest: tuple[str, ...] = ()
    counting: bool = False
    echo: str | None = None

    def numbered(self, talkers: int) -> list[str]:
        """The names of this many further talkers, skipping any that a named source has."""
        taken = {name.casefold() for name in self.named}
        names = (f"talker-{number}" for number in count(1))
        return list(islice((name for name in names if name not in taken), talkers))

    def stems(self, talkers: int) -> list[str]:
        """All the stems in order, if there are this many further talkers."""
        last = self.rest or ([self.echo] if self.echo else [])
        return [*self.named, *self.numbered(talkers), *last]

    def is_catch_all(self, stem: str) -> bool:
        return stem in self.rest or stem == self.echo


def make_roster(trained: Sequence[str], settings: Settings, labelled: Sequence[str] = ()) -> Roster:
    """`trained` and `labelled` name the sources with bases and with labels. A source may have both."""
    named = tuple(dict.fromkeys([*trained, *labelled]))
    if settings.components is not None:
        if named or settings.other or settings.dereverb or settings.talkers:
            raise CmfsepError(
                "no-train learns everything from the mixture; "
                "give it no bases, labels, talkers, catch-all or dereverb"
            )
        digits = len(str(settings.components))
        return Roster(rest=tuple(f"component-{n:0{digits}}" for n in range(1, settings.components + 1)))
    if (labelled or settings.talkers or not named) and not settings.adapt:
        raise CmfsepError("labels and finding talkers need adaptation, which is turned off")

    talkers = settings.talkers or len(named) or "auto"
    if isinstance(talkers, str):
        least, most, counting = 1, MAX_TALKERS, True
    elif isinstance(talkers, tuple):
        least, most, counting = *talkers, True
    else:
        least, most, counting = talkers, talkers, False
    if len(named) > most:
        raise CmfsepError(f"{len(named)} sources have bases or labels; expected at most the {most} talkers")
    limit = MAX_TALKERS if labelled else MAX_SOURCES
    if len(named) > limit:
        raise CmfsepError(f"{len(named)} sources have bases or labels; expected at most {limit}")

    catch_all = settings.other_name
    roster = Roster(
        named,
        least=max(least - len(named), 0),
        most=most - len(named),
        rest=(catch_all,) if counting or most == 1 or settings.other else (),
        counting=counting,
        echo=catch_all if settings.dereverb else None,
    )
    sources = {name.casefold() for name in [*named, *roster.numbered(roster.most)]}
    if roster.is_catch_all(catch_all) and catch_all.casefold() in sources:
        raise CmfsepError(f"a source is named {catch_all!r}, which is the catch-all's name; rename one")
    return roster
