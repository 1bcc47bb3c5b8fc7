"""The files of one mixture, and its rows of scores."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cmfsep.audio import open_audio
from cmfsep.errors import CmfsepError
from cmfsep.scoring import matching
from cmfsep.scoring.comparison import Comparison
from cmfsep.scoring.options import Mask, Matching, Measures
from cmfsep.scoring.scores import Score
from cmfsep.scoring.scoresheet import IDEAL, Row, as_row
from cmfsep.system.threads import serial_blas
from cmfsep.text.words import read_transcript

NOISE = "noise"  # Sets such as LibriMix give this name to each mixture's background.


@dataclass(frozen=True)
class Case:
    """The files of one mixture. Transcripts are keyed by the name of their reference."""

    name: str
    stems: dict[str, Path]
    references: dict[str, Path]
    mixture: Path | None
    # This is the manifest or the set's folder. It is None if the references have a folder to themselves.
    set: Path | None
    transcripts: dict[str, Path] = field(default_factory=dict)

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
    file_names = [path.stem for path in case.references.values()]
    aliases = {name: stem for stem, name in renames.items() if stem not in case.references}
    found = {}
    for name, path in case.references.items():
        names = [name, aliases[name]] if name in aliases else [name]
        places = []
        if folder:
            places += [f"{case.name}/{own}" for own in names]
            places.append(f"{name}/{case.name}")
        if not folder or file_names.count(path.stem) == 1:
            places.append(path.stem)
        if not case.set:  # In a set, a source such as s1 says something else in each mixture.
            places += names
        candidates = [(folder or path.parent) / f"{place}.txt" for place in places]
        if text := next(filter(Path.is_file, candidates), None):
            found[name] = text
    return found


def score_case(
    case: Case, rule: Matching, measures: Measures, masks: Sequence[Mask] = ()
) -> tuple[list[Row], bool]:
    """The rows of the stems and of each ideal mask, and whether the stems score better in another order."""
    with ExitStack() as stack, serial_blas():
        stems = {name: stack.enter_context(open_audio(path)) for name, path in case.stems.items()}
        mixture = stack.enter_context(open_audio(case.mixture)) if case.mixture else None
        references = {name: stack.enter_context(open_audio(path)) for name, path in case.references.items()}
        comparison = Comparison(stems, references, mixture, rule, measures, case.background)
        transcripts = {
            source: read_transcript(case.transcripts[pair.references[0]])
            for source, pair in comparison.pairs.items()
            if len(pair.references) == 1 and pair.references[0] in case.transcripts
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
    files = {  # The paths are absolute, so that `report` finds the audio from any folder.
        "estimate_file": str(stem.absolute()) if stem else None,
        "reference_files": [str(case.references[name].absolute()) for name in references],
        "mixture_file": str(case.mixture.absolute()) if case.mixture and case.mixture.is_file() else None,
        "set": str(case.set.absolute()) if case.set else None,
    }
    return as_row({"mixture": case.name, "source": source} | asdict(score) | files)


def _place(files: Mapping[str, Path]) -> str:
    if not files:
        return "nothing"
    folders = {path.parent for path in files.values()}
    return str(folders.pop()) if len(folders) == 1 else ", ".join(map(str, files.values()))
