"""The files of one mixture, and its rows of scores."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cmfsep.audio import open_audio
from cmfsep.audio.recording import Recording
from cmfsep.errors import CmfsepError
from cmfsep.scoring import matching
from cmfsep.scoring.comparison import Comparison
from cmfsep.scoring.options import Mask, Matching, Measures
from cmfsep.scoring.scores import Score
from cmfsep.scoring.scoresheet import IDEAL, Row, as_row
from cmfsep.scoring.words import read_transcript
from cmfsep.system.threads import serial_blas

NOISE = "noise"  # what a set calls the part of each mixture that is nobody's


@dataclass(frozen=True)
class Case:
    name: str
    stems: dict[str, Path]
    references: dict[str, Path]
    mixture: Path | None
    set: (
        Path | None
    )  # the manifest or the folder of sources, where the references have no folder of their own
    transcripts: dict[str, Path] = field(default_factory=dict)  # by the name of the reference

    @property
    def background(self) -> list[str]:
        return [NOISE] if self.set else []

    def check_names(self, rule: Matching) -> None:
        """Refuse, before the slow work starts, files that will find no partner."""
        try:
            if rule.permute:
                matching.check_counts(self.stems, self.references, rule, self.background)
            else:
                matching.by_name(self.stems, self.references, rule, self.background)
        except CmfsepError as error:
            raise CmfsepError(f"{_place(self.stems)} and {_place(self.references)}: {error}") from error


def find_transcripts(case: Case, folder: Path | None, renames: Mapping[str, str]) -> dict[str, Path]:
    """For each reference, the text beside it or in `folder`. No file is taken that may be another's."""
    files = [path.stem for path in case.references.values()]
    stems = {name: stem for stem, name in renames.items() if stem not in case.references}
    found = {}
    for name, path in case.references.items():
        names = [name, *([stems[name]] if name in stems else [])]
        if folder:
            places = [f"{case.name}/{own}" for own in names] + [f"{name}/{case.name}"]
            places += [path.stem] if files.count(path.stem) == 1 else []
            places += [] if case.set else names  # a set's s1 says something else in each mixture
            paths = [folder / f"{place}.txt" for place in places]
        else:
            paths = [path.with_name(f"{own}.txt") for own in [path.stem, *([] if case.set else names)]]
        if text := next(filter(Path.is_file, paths), None):
            found[name] = text
    return found


def score_case(
    case: Case, rule: Matching, measures: Measures, masks: Sequence[Mask] = ()
) -> tuple[list[Row], bool]:
    """A row for each source, and for each under each ideal mask; and whether another order is better."""
    with ExitStack() as stack, serial_blas():

        def opened(paths: Mapping[str, Path]) -> dict[str, Recording]:
            return {name: stack.enter_context(open_audio(path)) for name, path in paths.items()}

        stems = opened(case.stems)
        mixture = stack.enter_context(open_audio(case.mixture)) if case.mixture else None
        comparison = Comparison(stems, opened(case.references), mixture, rule, measures, case.background)
        transcripts = {
            source: read_transcript(case.transcripts[name])
            for source, (_, (name, *more)) in comparison.pairs.items()
            if name in case.transcripts and not more
        }
        scores = comparison.scores(transcripts)
        rows = [
            _row(case, source, pair.references, scores[source], case.stems[pair.stem])
            for source, pair in comparison.pairs.items()
        ]
        for mask in masks:
            ideal = comparison.ideal_scores(mask, transcripts)
            rows += [
                {"method": IDEAL + mask} | _row(case, source, pair.references, ideal[source], None)
                for source, pair in comparison.pairs.items()
            ]
        poor = any(score.si_sdr is not None and score.si_sdr < 0 for score in scores.values())
        return rows, poor and not rule.permute and comparison.is_misordered()


def _row(case: Case, source: str, references: Sequence[str], score: Score, stem: Path | None) -> Row:
    files = {  # absolute, so that `report` finds the audio from any folder
        "estimate_file": stem and str(stem.absolute()),
        "reference_files": [str(case.references[name].absolute()) for name in references],
        "mixture_file": str(case.mixture.absolute()) if case.mixture and case.mixture.is_file() else None,
        "set": case.set and str(case.set.absolute()),
    }
    return as_row({"mixture": case.name, "source": source} | asdict(score) | files)


def _place(files: Mapping[str, Path]) -> str:
    if not files:
        return "nothing"
    folders = {path.parent for path in files.values()}
    return str(folders.pop()) if len(folders) == 1 else ", ".join(map(str, files.values()))
