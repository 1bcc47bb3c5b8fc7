"""One mixture's stems and references, from files or from arrays: paired, checked and ready to score."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from cmfsep.audio.recording import Recording
from cmfsep.errors import CmfsepError
from cmfsep.scoring import matching
from cmfsep.scoring.masks import ideal_stems
from cmfsep.scoring.options import Mask, Matching, Measures
from cmfsep.scoring.scores import Score, check_limits, score_stems
from cmfsep.scoring.signals import cached, check_alike
from cmfsep.scoring.truth import Truth


class Comparison:
    """`background` names the references that need no stem, such as a set's noise."""

    def __init__(
        self,
        stems: Mapping[str, Recording],
        references: Mapping[str, Recording],
        mixture: Recording | None,
        rule: Matching,
        measures: Measures,
        background: Collection[str] = (),
    ) -> None:
        self.rule, self.measures = rule, measures
        if not rule.permute:
            self.pairs = matching.by_name(stems, references, rule, background)
            # A stem that was skipped for having no reference need not match the others in shape.
            stems = {name: audio for name, audio in stems.items() if name in (*self.pairs, rule.other_name)}
        check_alike([*references.values(), *stems.values()], mixture)
        stems = {name: cached(audio) for name, audio in stems.items()}
        references = {name: cached(audio) for name, audio in references.items()}
        if rule.permute:
            self.pairs = matching.by_score(stems, references, rule, background)
        self.stems = {source: stems[pair.stem] for source, pair in self.pairs.items()}
        parts = {source: pair.references for source, pair in self.pairs.items()}
        self.truth = Truth.of(references, parts, cached(mixture) if mixture else None)
        check_limits(self.truth.sources, measures)
        self.truth.check_mixture(list(self.stems.values()))
        paired_stems = {pair.stem for pair in self.pairs.values()}
        if rule.other_name in stems and rule.other_name not in paired_stems:
            self.truth.check_one_run(self.stems, stems[rule.other_name])

    def scores(self, transcripts: Mapping[str, str]) -> dict[str, Score]:
        """The scores and the transcripts are both keyed by the name of the source."""
        if recogniser := self.measures.recogniser:
            for source in transcripts.keys() & self.truth.targets.keys():
                try:
                    recogniser.check_transcript(transcripts[source])
                except CmfsepError as error:
                    raise CmfsepError(f"{self.truth.targets[source].name}: {error}") from error
        scores = score_stems(self.stems, self.truth, self.measures, transcripts)
        if not self.rule.permute:
            return scores
        return {source: replace(score, stem=self.pairs[source].stem) for source, score in scores.items()}

    def ideal_scores(self, mask: Mask, transcripts: Mapping[str, str]) -> dict[str, Score]:
        scores = score_stems(ideal_stems(self.truth, mask), self.truth, self.measures, transcripts)
        return {source: scores.get(source, Score()) for source in self.pairs}

    def is_misordered(self) -> bool:
        """Whether the stems would score better in another order."""
        stems = {name: self.stems[name] for name in self.truth.targets}
        best = matching.by_score(stems, self.truth.targets, Matching())
        return any(source != pair.stem for source, pair in best.items())
