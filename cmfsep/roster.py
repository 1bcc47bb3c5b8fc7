"""The stems that a separation's hints allow. Free of NumPy, so that a batch can plan its files quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice

from cmfsep.errors import CmfsepError
from cmfsep.settings import MAX_TALKERS, Settings
from cmfsep.stems import MAX_SOURCES


@dataclass(frozen=True)
class Roster:
    """named: the sources with bases or labels. least, most: how many numbered talkers there are beside them.

    rest: the catch-all, or no-train's components. counting: whether the number of talkers is to be found.
    echo: the stem of the room's late echo, if that is taken off. It has the catch-all's name, and may be it.
    """

    named: tuple[str, ...] = ()
    least: int = 0
    most: int = 0
    rest: tuple[str, ...] = ()
    counting: bool = False
    echo: str | None = None

    def numbered(self, talkers: int) -> list[str]:
        taken = {name.casefold() for name in self.named}
        return list(islice((name for n in count(1) if (name := f"talker-{n}") not in taken), talkers))

    def stems(self, talkers: int) -> list[str]:
        """In order, with so many numbered talkers."""
        last = self.rest or ([self.echo] if self.echo else [])
        return [*self.named, *self.numbered(talkers), *last]

    def is_catch_all(self, stem: str) -> bool:
        return stem in self.rest or stem == self.echo


def make_roster(trained: Sequence[str], settings: Settings, labelled: Sequence[str] = ()) -> Roster:
    """A label may name bases."""
    named, talkers = tuple(dict.fromkeys([*trained, *labelled])), settings.talkers
    if settings.components is not None:
        if named or settings.other or settings.dereverb or talkers:
            raise CmfsepError(
                "no-train learns everything from the mixture; "
                "give it no bases, labels, talkers, catch-all or dereverb"
            )
        digits = len(str(settings.components))
        return Roster(rest=tuple(f"component-{n:0{digits}}" for n in range(1, settings.components + 1)))
    if (labelled or talkers or not named) and not settings.adapt:
        raise CmfsepError("labels and finding talkers need adaptation, which is turned off")
    talkers = talkers or len(named) or "auto"
    counting = isinstance(talkers, str | tuple)
    least, most = (
        (1, MAX_TALKERS) if talkers == "auto" else talkers if isinstance(talkers, tuple) else [talkers] * 2
    )
    if len(named) > most:
        raise CmfsepError(f"{len(named)} sources have bases or labels; expected at most the {most} talkers")
    if len(named) > (limit := MAX_TALKERS if labelled else MAX_SOURCES):
        raise CmfsepError(f"{len(named)} sources have bases or labels; expected at most {limit}")
    rest = (settings.other_name,) if counting or most == 1 or settings.other else ()
    echo = settings.other_name if settings.dereverb else None
    roster = Roster(named, max(least - len(named), 0), most - len(named), rest, counting, echo)
    if (rest or echo) and settings.other_name.casefold() in map(str.casefold, roster.stems(roster.most)[:-1]):
        raise CmfsepError(
            f"a source is named {settings.other_name!r}, which is the catch-all's name; rename one"
        )
    return roster
