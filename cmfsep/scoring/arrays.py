"""Scoring from Python, on arrays."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cmfsep.arguments import check_choice, check_flag, check_type
from cmfsep.audio.recording import ArrayRecording, Recording
from cmfsep.errors import CmfsepError
from cmfsep.scoring import masks
from cmfsep.scoring.comparison import Comparison
from cmfsep.scoring.matching import listed
from cmfsep.scoring.options import Listener, Mask, Matching, Measures
from cmfsep.scoring.scores import Score
from cmfsep.scoring.signals import check_alike
from cmfsep.scoring.truth import Truth
from cmfsep.stems import OTHER
from cmfsep.system.threads import serial_blas


def evaluate(
    estimates: Mapping[str, ArrayLike],
    references: Mapping[str, ArrayLike],
    rate: int,
    *,
    mixture: ArrayLike | None = None,
    permute: bool = False,
    bss: bool = True,
    stoi: bool = False,
    pesq: bool = False,
    recogniser: Listener | None = None,
    transcripts: Mapping[str, str] | None = None,
    skip_unpaired: bool = False,
    other_name: str = OTHER,
) -> dict[str, Score]:
    """Score each estimate against the reference of the same name.

    mixture: adds the improvements over it.
    permute: pair them in the order that scores best instead. Scores and transcripts then go by the
        references' names, and each score's `stem` names its estimate.
    bss: adds BSS Eval's SDR, SIR and SAR.
    stoi, pesq: add intelligibility and quality; each needs the extra of its name.
    recogniser, transcripts: add words correct and WER for the sources that have a transcript.
    skip_unpaired: leave out whatever has no partner, instead of refusing it.
    other_name: the catch-all, which is scored against the sum of the references that have no estimate.
    """
    flags = {"permute": permute, "bss": bss, "stoi": stoi, "pesq": pesq, "skip_unpaired": skip_unpaired}
    for name, flag in flags.items():
        check_flag(name, flag)
    check_type("other_name", other_name, str, "a name")
    stems, truths = _recordings("estimate", estimates, rate), _recordings("reference", references, rate)
    whole = None if mixture is None else ArrayRecording(mixture, rate, "the mixture")
    texts = {} if transcripts is None else transcripts
    _check_words(recogniser, texts)
    kind, sources = ("reference", truths) if permute else ("estimate", stems)
    if unknown := [name for name in texts if name not in sources]:
        raise CmfsepError(f"there is a transcript for {listed(unknown)}, but no {kind} of that name")
    rule = Matching(permute=permute, skip_unpaired=skip_unpaired, other_name=other_name)
    measures = Measures(bss=bss, stoi=stoi, pesq=pesq, recogniser=recogniser)
    with serial_blas():
        return Comparison(stems, truths, whole, rule, measures).scores(texts)


def ideal_stems(
    references: Mapping[str, ArrayLike], rate: int, mask: Mask, *, mixture: ArrayLike | None = None
) -> dict[str, NDArray[np.float32]]:
    """What an ideal "binary", "ratio" or "wiener" mask makes of the mixture, or of the references' sum."""
    check_choice("mask", mask, Mask)
    truths = _recordings("reference", references, rate)
    whole = None if mixture is None else ArrayRecording(mixture, rate, "the mixture")
    check_alike(list(truths.values()), whole)
    with serial_blas():
        truth = Truth.of(truths, {name: [name] for name in truths}, whole)
    stems = {name: np.zeros(np.shape(audio), np.float32) for name, audio in references.items()}
    for name, stem in masks.ideal_stems(truth, mask).items():
        stems[name] = np.concatenate(list(stem.blocks())).reshape(stems[name].shape)
    return stems


def _recordings(kind: str, arrays: Mapping[str, ArrayLike], rate: int) -> dict[str, Recording]:
    check_type(f"{kind}s", arrays, Mapping, "a dict of arrays by name")
    if not arrays:
        raise CmfsepError(f"{kind}s is empty; expected a dict of arrays by name")
    for name in arrays:
        check_type(f"the name {name!r} in {kind}s", name, str, "text")
    return {name: ArrayRecording(audio, rate, f"{kind} {name!r}") for name, audio in arrays.items()}


def _check_words(recogniser: Listener | None, transcripts: Mapping[str, str]) -> None:
    check_type("transcripts", transcripts, Mapping, "a dict of texts by name")
    for name, text in transcripts.items():
        check_type(f"the transcript of {name!r}", text, str, "text")
    if recogniser is not None:
        check_type("recogniser", recogniser, Listener, "a cmfsep.recogniser.Recogniser")
    if (recogniser and not transcripts) or (transcripts and not recogniser):
        raise CmfsepError("counting words takes both a recogniser and transcripts; give both or neither")
