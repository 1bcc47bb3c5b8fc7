"""Every score of the stems of one mixture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cmfsep.audio.recording import Recording
from cmfsep.errors import CmfsepError
from cmfsep.scoring import metrics, perception
from cmfsep.scoring.options import Measures
from cmfsep.scoring.signals import chunks
from cmfsep.scoring.truth import ALONE_DB, Truth
from cmfsep.scoring.words import count_words

MAX_BSS_REFERENCES = 16  # the normal equations grow with the square: 0.5 GB here


@dataclass(frozen=True, kw_only=True)
class Score:
    """How one stem did. Ratios are in dB; what was not asked for or is not defined is None."""

    stem: str | None = None  # the estimate that was found to be this source's, when permuting
    tmr: float | None = None  # this source against the rest of the mixture
    si_sdr: float | None = None
    si_sdr_improvement: float | None = None
    sdr: float | None = None
    sdr_improvement: float | None = None
    sir: float | None = None
    sar: float | None = None
    stoi: float | None = None
    pesq: float | None = None
    words: int | None = None  # in the transcript
    words_correct: float | None = None  # in percent, as is the word error rate
    wer: float | None = None
    heard: str | None = None


def check_limits(references: Sequence[Recording], measures: Measures) -> None:
    if measures.bss and len(references) > MAX_BSS_REFERENCES:
        raise CmfsepError(
            f"{references[0].name}: is one of {len(references)} references; BSS Eval takes up to "
            f"{MAX_BSS_REFERENCES}, so turn it off (--no-bss)"
        )
    if measures.stoi:
        perception.check_stoi_length(references[0])


def score_stems(
    stems: Mapping[str, Recording], truth: Truth, measures: Measures, transcripts: Mapping[str, str]
) -> dict[str, Score]:
    """Stems and transcripts go by the names of the truth's targets. A stem that has none gets no scores."""
    ratios = _ratios([stems[name] for name in truth.targets], truth, measures.bss)
    scores = dict.fromkeys(stems, Score())
    for (name, target), values in zip(truth.targets.items(), ratios, strict=True):
        if measures.stoi:
            values["stoi"] = perception.stoi(stems[name], target)
        if measures.pesq:
            values["pesq"] = perception.pesq(stems[name], target)
        if (recogniser := measures.recogniser) and name in transcripts:
            heard = recogniser.transcribe(stems[name])
            values |= count_words(transcripts[name], heard, recogniser.language)._asdict() | {"heard": heard}
        scores[name] = Score(**values)
    return scores


def _ratios(stems: Sequence[Recording], truth: Truth, bss: bool) -> Iterator[dict[str, Any]]:
    """For each stem, its scores in dB. The mixture is scored as one more estimate of each target."""
    count = len(stems)
    signals = [*stems, truth.mixture] if truth.mixture else stems
    rows = [*range(count), *[count] * count] if truth.mixture else [*range(count)]
    owners = [k % count for k in range(len(rows))]

    def both() -> Iterator[metrics.Chunk]:
        return zip((chunk[rows] for chunk in chunks(signals)), chunks(truth.sources), strict=True)

    columns = {"si_sdr": metrics.si_sdr(both(), owners)}
    if bss:
        columns["sdr"], columns["sir"], columns["sar"] = metrics.bss_eval(both, owners)
        if len(truth.sources) == 1:
            del columns["sir"]  # nothing could have interfered
    for k, tmr in enumerate(truth.tmrs()):
        values = {key: float(column[k]) for key, column in columns.items()}
        if tmr < ALONE_DB:  # or the mixture is the source already, and there is nothing to improve on
            values["tmr"] = float(tmr)
            for key in ("si_sdr", "sdr"):
                if truth.mixture and key in values:
                    values[f"{key}_improvement"] = values[key] - float(columns[key][count + k])
        yield values
