"""Which stem stands for which references."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from cmfsep.audio.recording import Recording
from cmfsep.errors import CmfsepError
from cmfsep.scoring.metrics import decibels
from cmfsep.scoring.options import Matching
from cmfsep.scoring.signals import likeness, products


class Pair(NamedTuple):
    stem: str
    references: list[str]  # Their sum is what the stem should be.


Pairs = dict[str, Pair]  # The key is the name under which the source is reported.

_AS_MANY = "as many stems as references, or --other-name or --skip-unpaired"


def by_name(
    stems: Collection[str], references: Collection[str], rule: Matching, background: Collection[str] = ()
) -> Pairs:
    """Pair by `rule.renames`, and otherwise by equal names. A source is reported under its stem's name.

    background: the references that need no stem.
    """
    partners = {stem: name for stem, name in rule.renames.items() if stem in stems and name in references}
    for stem in stems:
        if stem in references and stem not in partners.values():
            if stem in partners:
                raise CmfsepError(f"the reference {stem!r} is displaced by --pair; pair it with a stem too")
            partners[stem] = stem
    pairs = {stem: Pair(stem, [partners[stem]]) for stem in stems if stem in partners}
    advice = "partners of the same name, or --permute, --pair STEM=REFERENCE, --other-name or --skip-unpaired"
    return _complete(pairs, stems, references, rule, background, advice)


def by_score(
    stems: Mapping[str, Recording],
    references: Mapping[str, Recording],
    rule: Matching,
    background: Collection[str] = (),
) -> Pairs:
    """The pairs with the highest total SI-SDR. A source is reported under its reference's name."""
    from scipy.optimize import linear_sum_assignment

    wanted, offered = _candidates(stems, references, rule, background)
    inner = products([*(references[name] for name in wanted), *(stems[name] for name in offered)])
    shares = likeness(inner)[: len(wanted), len(wanted) :]
    places = linear_sum_assignment(decibels(shares, 1 - shares), maximize=True)
    pairs = {wanted[j]: Pair(offered[k], [wanted[j]]) for j, k in zip(*places, strict=True)}
    return _complete(pairs, stems, references, rule, background, _AS_MANY)


def check_counts(
    stems: Collection[str], references: Collection[str], rule: Matching, background: Collection[str] = ()
) -> None:
    """Refuse what `by_score` would refuse in any order, without reading the audio."""
    wanted, offered = _candidates(stems, references, rule, background)
    pairs = {name: Pair(stem, [name]) for name, stem in zip(wanted, offered, strict=False)}
    try:
        _complete(pairs, stems, references, rule, background, _AS_MANY)
    except CmfsepError:
        raise CmfsepError(
            f"the stems are {listed(stems)} and the references {listed(references)}; expected {_AS_MANY}"
        ) from None


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _candidates(
    stems: Collection[str], references: Collection[str], rule: Matching, background: Collection[str]
) -> tuple[list[str], list[str]]:
    """The references that want a stem, and the stems that are on offer."""
    wanted = [name for name in references if name not in background or name in stems]
    # The catch-all is a stem like any other only when that gives each reference exactly one.
    offered = [name for name in stems if name != rule.other_name or len(stems) == len(wanted)]
    return wanted, offered


def _complete(
    pairs: Pairs,
    stems: Collection[str],
    references: Collection[str],
    rule: Matching,
    background: Collection[str],
    advice: str,
) -> Pairs:
    """Give the catch-all the references that are left, and refuse whatever still has no partner."""
    other = rule.other_name
    paired_stems = {pair.stem for pair in pairs.values()}
    paired_references = {name for pair in pairs.values() for name in pair.references}
    free_stems = [name for name in stems if name not in paired_stems]
    free_references = [name for name in references if name not in paired_references]
    faults = []
    if unpaired := [name for name in free_stems if name != other]:
        faults.append(f"no reference for the stem {listed(unpaired)}")
    if unpaired := [name for name in free_references if name not in background]:
        if free_stems == [other] and other not in pairs:
            pairs = pairs | {other: Pair(other, free_references)}
        else:
            faults.append(f"no stem for the reference {listed(unpaired)}")
    if not pairs or (faults and not rule.skip_unpaired):
        raise CmfsepError(f"{' and '.join(faults) or 'nothing to score'}; expected {advice}")
    return pairs
