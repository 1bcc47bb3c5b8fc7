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
from cmfsep.text.words import count_words

MAX_BSS_REFERENCES = 16  # BSS Eval's normal equations grow with the square of this, and take 0.5 GB at 16.


@dataclass(frozen=True, kw_only=True)
class Score:
    """How one stem did. Ratios are in dB; what was not asked for or is not defined is None."""

    stem: str | None = None  # With `permute`, this names the estimate that was paired with the source.
    tmr: float | None = None  # The target-to-masker ratio sets the source against the rest of the mixture.
    si_sdr: float | None = None
    si_sdr_improvement: float | None = None
    sdr: float | None = None
    sdr_improvement: float | None = None
    sir: float | None = None
    sar: float | None = None
    stoi: float | None = None
    pesq: float | None = None
    words: int | None = None  # The transcript has this many.
    words_correct: float | None = None  # This and the word error rate are in percent.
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
    """Stems and transcripts are keyed as `truth.targets` is. A stem with no target gets an empty Score."""
    ratios = _ratios([stems[name] for name in truth.targets], truth, measures.bss)
    scores = dict.fromkeys(stems, Score())
    for (name, target), values in zip(truth.targets.items(), ratios, strict=True):
        if measures.stoi:
            values["stoi"] = perception.stoi(stems[name], target)
        if measures.pesq:
            values["pesq"] = perception.pesq(stems[name], target)
        if (recogniser := measures.recogniser) and name in transcripts:
            heard = recogniser.transcribe(stems[name])
            values.update(count_words(transcripts[name], heard, recogniser.language)._asdict(), heard=heard)
        scores[name] = Score(**values)
    return scores


def _ratios(stems: Sequence[Recording], truth: Truth, bss: bool) -> Iterator[dict[str, Any]]:
    """For each stem, its scores in dB. The mixture is scored as one more estimate of each target."""
    count = len(stems)
    signals, rows, targets = list(stems), list(range(count)), list(range(count))
    if truth.mixture:  # It is read once, and its row of each chunk is repeated for every target.
        signals.append(truth.mixture)
        rows += [count] * count
        targets += range(count)

    def both() -> Iterator[metrics.Chunk]:
        return zip((chunk[rows] for chunk in chunks(signals)), chunks(truth.sources), strict=True)

    columns = {"si_sdr": metrics.si_sdr(both(), targets)}
    if bss:
        columns["sdr"], columns["sir"], columns["sar"] = metrics.bss_eval(both, targets)
        if len(truth.sources) == 1:
            del columns["sir"]  # With one source, nothing can interfere.
    for k, tmr in enumerate(truth.tmrs()):
        values = {key: float(column[k]) for key, column in columns.items()}
        if tmr < ALONE_DB:  # A mixture that is just this source has no TMR, and cannot be improved on.
            values["tmr"] = float(tmr)
            for key in ("si_sdr", "sdr"):
                if truth.mixture and key in values:
                    values[f"{key}_improvement"] = values[key] - float(columns[key][count + k])
        yield values
