"""Score separated stems against the true sources."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.core import metrics
from cmfsep.core.metrics import Chunk, Floats
from cmfsep.errors import CmfsepError, import_extra
from cmfsep.recogniser import Recogniser
from cmfsep.recording import ArrayRecording, Block, Recording, even_blocks
from cmfsep.settings import OTHER
from cmfsep.words import count_words

MAX_BSS_REFERENCES = 16  # the normal equations grow with the square: 0.5 GB here
MAX_STOI_MINUTES = 20  # pystoi holds everything in memory


@dataclass(frozen=True, kw_only=True)
class Score:
    """How one stem did. Ratios are in dB; what was not asked for or is not defined is None."""

    tmr: float | None = None  # this source against the rest of the mixture
    si_sdr: float
    si_sdr_improvement: float | None = None
    sdr: float | None = None
    sir: float | None = None
    sar: float | None = None
    stoi: float | None = None
    words: int | None = None  # in the transcript
    words_correct: float | None = None  # in percent, as is the word error rate
    wer: float | None = None
    heard: str | None = None


def evaluate(
    estimates: Mapping[str, ArrayLike],
    references: Mapping[str, ArrayLike],
    rate: int,
    *,
    mixture: ArrayLike | None = None,
    bss: bool = True,
    stoi: bool = False,
    recogniser: Recogniser | None = None,
    transcripts: Mapping[str, str] | None = None,
    skip_unpaired: bool = False,
) -> dict[str, Score]:
    """Score each estimate against the reference of the same name.

    An estimate named "other" is scored against the sum of the references that have no estimate.

    mixture: adds the improvement in SI-SDR over it.
    bss: adds BSS Eval's SDR, SIR and SAR.
    stoi: adds intelligibility; needs the stoi extra.
    recogniser, transcripts: add words correct and WER for the sources that have a transcript.
    skip_unpaired: leave out whatever has no partner, instead of refusing it.
    """
    if (recogniser is None) != (not transcripts):
        raise CmfsepError("counting words takes both a recogniser and transcripts; give both or neither")
    if unknown := [name for name in transcripts or {} if name not in estimates]:
        raise CmfsepError(f"there is a transcript for {_listed(unknown)}, but no estimate of that name")
    return score_recordings(
        {name: ArrayRecording(audio, rate, f"estimate {name!r}") for name, audio in estimates.items()},
        {name: ArrayRecording(audio, rate, f"reference {name!r}") for name, audio in references.items()},
        pair_names(estimates, references, skip_unpaired),
        mixture=None if mixture is None else ArrayRecording(mixture, rate, "the mixture"),
        bss=bss,
        stoi=stoi,
        recogniser=recogniser,
        transcripts=transcripts,
    )


def pair_names(
    stems: Collection[str], references: Collection[str], skip_unpaired: bool
) -> dict[str, list[str]]:
    """For each stem to score, the references that sum to what it should be."""
    pairs = {name: [name] for name in stems if name in references}
    lone_stems = [name for name in stems if name not in references and name != OTHER]
    lone_references = [name for name in references if name not in stems]
    if OTHER in stems and OTHER not in references and lone_references and not lone_stems:
        pairs[OTHER], lone_references = lone_references, []
    faults = [f"no reference for the stem {_listed(lone_stems)}"] if lone_stems else []
    faults += [f"no stem for the reference {_listed(lone_references)}"] if lone_references else []
    if not pairs or (faults and not skip_unpaired):
        raise CmfsepError(f"{' and '.join(faults) or 'nothing to score'}; expected partners of the same name")
    return pairs


def score_recordings(
    estimates: Mapping[str, Recording],
    references: Mapping[str, Recording],
    pairs: Mapping[str, Sequence[str]],
    *,
    mixture: Recording | None = None,
    bss: bool = True,
    stoi: bool = False,
    recogniser: Recogniser | None = None,
    transcripts: Mapping[str, str] | None = None,
) -> dict[str, Score]:
    """`evaluate` for audio of any length, with `pairs` from `pair_names`."""
    stems = [estimates[name] for name in pairs]
    whole = [] if mixture is None else [mixture]
    _check_alike([*references.values(), *stems, *whole])
    paired = {name for names in pairs.values() for name in names}
    truths: list[Recording] = [_Sum([references[name] for name in names]) for names in pairs.values()]
    truths += [reference for name, reference in references.items() if name not in paired]
    _check_limits(truths, bss, stoi)

    def against_truths(signals: Sequence[Recording]) -> Iterator[Chunk]:
        return zip(_chunks(signals), _chunks(truths), strict=True)

    tmrs = _tmrs(truths, mixture)
    si_sdrs = metrics.si_sdr(against_truths(stems))
    columns = {"si_sdr": si_sdrs}
    if mixture is not None:
        repeated = ((np.repeat(mix, len(stems), axis=0), truth) for mix, truth in against_truths(whole))
        columns["si_sdr_improvement"] = si_sdrs - metrics.si_sdr(repeated)
    if bss:
        columns["sdr"], columns["sir"], columns["sar"] = metrics.bss_eval(lambda: against_truths(stems))
        if len(truths) == 1:
            del columns["sir"]  # nothing could have interfered

    scores = {}
    for k, name in enumerate(pairs):
        values: dict[str, Any] = {key: float(column[k]) for key, column in columns.items()}
        if stoi:
            values["stoi"] = _stoi(stems[k], truths[k])
        if recogniser and transcripts and name in transcripts:
            heard = recogniser.transcribe(stems[k])
            values |= count_words(transcripts[name], heard, recogniser.language)._asdict() | {"heard": heard}
        scores[name] = Score(tmr=tmrs[k], **values)
    return scores


class _Sum:
    """Recordings of one shape, added up."""

    def __init__(self, parts: Sequence[Recording]) -> None:
        self.parts, self.name = parts, " + ".join(part.name for part in parts)
        self.rate, self.channels, self.length = parts[0].rate, parts[0].channels, parts[0].length

    def blocks(self) -> Iterator[Block]:
        return (chunk.sum(axis=0).T.astype(np.float32) for chunk in _chunks(self.parts))


def _chunks(recordings: Sequence[Recording]) -> Iterator[Floats]:
    """Recordings of one shape in step, as (recordings, channels, samples), whatever their blocks' sizes."""
    streams = [even_blocks(recording, metrics.CHUNK) for recording in recordings]
    return (np.array([part.T for part in parts], np.float64) for parts in zip(*streams, strict=True))


def _check_alike(recordings: Sequence[Recording]) -> None:
    first = recordings[0]
    for other in recordings[1:]:
        for found, expected, what in (
            (other.rate, first.rate, "a sample rate of {} Hz"),
            (other.channels, first.channels, "{} channel(s)"),
            (other.length, first.length, "a length of {} samples"),
        ):
            if found != expected:
                raise CmfsepError(
                    f"{other.name}: has {what.format(found)}, but {first.name} has {expected}; "
                    "expected the mixture, stems and sources as `cmfsep mix --references` writes them"
                )


def _check_limits(truths: Sequence[Recording], bss: bool, stoi: bool) -> None:
    first = truths[0]
    if bss and len(truths) > MAX_BSS_REFERENCES:
        raise CmfsepError(
            f"{first.name}: is one of {len(truths)} references; BSS Eval takes up to {MAX_BSS_REFERENCES}, "
            "so turn it off (--no-bss)"
        )
    if stoi and first.length > MAX_STOI_MINUTES * 60 * first.rate:
        raise CmfsepError(
            f"{first.name}: lasts {first.length / first.rate / 60:.1f} minutes; STOI takes up to "
            f"{MAX_STOI_MINUTES}, so score an excerpt or leave STOI out"
        )


def _tmrs(truths: Sequence[Recording], mixture: Recording | None) -> list[float | None]:
    """Each source against all else, or None where there is nothing else. Refuses a silent source."""
    own, rest = np.zeros((2, len(truths)))
    for chunk in _chunks([*truths] if mixture is None else [*truths, mixture]):
        sources = chunk[: len(truths)]
        own += metrics.energy(sources)
        rest += metrics.energy((sources.sum(axis=0) if mixture is None else chunk[-1]) - sources)
    if not own.all():
        raise CmfsepError(
            f"{truths[int(own.argmin())].name}: is silent, and no score is defined against silence; "
            "expected the true source"
        )
    return [float(metrics.decibels(a, b)) if b else None for a, b in zip(own, rest, strict=True)]


def _stoi(estimate: Recording, reference: Recording) -> float | None:
    """The mean over the channels that the reference sounds in; None if it is too brief to measure."""
    measure: Callable[[Floats, Floats, int], float] = import_extra("pystoi", "stoi").stoi
    if reference.length < 0.4 * reference.rate:  # STOI compares stretches of 384 ms
        return None
    clean, heard = (np.concatenate(list(recording.blocks())).T for recording in (reference, estimate))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Not enough STFT frames")  # pystoi would go on to return 1e-5
        try:
            values = [
                measure(_unit(a), _unit(b), reference.rate)
                for a, b in zip(clean, heard, strict=True)
                if a.any()
            ]
        except RuntimeWarning:
            return None
    return float(np.mean(values))


def _unit(samples: Block) -> Floats:
    """At a peak of 1, clear of the absolute epsilon in pystoi."""
    return samples.astype(np.float64) / (float(np.abs(samples).max()) or 1)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
