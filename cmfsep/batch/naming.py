"""Where a mixture's outputs go."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cmfsep.audio.formats import AUDIO_SUFFIXES
from cmfsep.batch.finding import Mixture
from cmfsep.errors import CmfsepError
from cmfsep.labels.files import AUDACITY, RTTM, TURNS
from cmfsep.stems import REMIX
from cmfsep.system.paths import name_fault
from cmfsep.transcription.formats import FORMATS

TEMPLATE = "{folder}/{mixture}/{stem}"
PLOT = "spectrograms"
TRANSCRIPT = "transcript"
CLIPS = "clips"
MANIFEST = ".jsonl"

_ANY = "\0"  # This stands for any stem's name, and is in no real one.
_FIELD = re.compile(r"\{(folder|mixture|stem)\}")


@dataclass(frozen=True)
class Outputs:
    """The files of one mixture. Those that were not asked for are None."""

    stems: dict[str, Path]
    remix: Path | None = None
    plot: Path | None = None
    rttm: Path | None = None
    audacity: Path | None = None
    clips: Path | None = None  # their manifest
    videos: dict[str, Path] = field(default_factory=dict)  # by stem
    transcripts: dict[str, Path] = field(default_factory=dict)  # by suffix
    # Where a stem of any other name would be, if that can be told: as folder/NAME.wav, or folder/NAME/tail.
    folder: Path | None = None
    tail: str = ""

    @property
    def extras(self) -> list[Path]:
        single = filter(None, (self.remix, self.plot, self.rttm, self.audacity, self.clips))
        return [*single, *self.videos.values(), *self.transcripts.values()]

    @property
    def paths(self) -> list[Path]:
        return [*self.stems.values(), *self.extras]

    def only(self, stems: Sequence[str]) -> "Outputs":
        videos = {name: path for name, path in self.videos.items() if name in (*stems, REMIX)}
        return replace(self, stems={name: self.stems[name] for name in stems}, videos=videos)

    def moved(self, move: Callable[[Path], Path]) -> "Outputs":
        def moved(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: move(path) for key, path in value.items()}
            return move(value) if isinstance(value, Path) else value

        return Outputs(**{name: moved(value) for name, value in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class OutputLayout:
    """suffix: of the audio. part: added to a mixture's name, so that a preview never passes for the whole."""

    root: Path
    template: str = TEMPLATE
    suffix: str = ".wav"
    part: str = ""
    remix: bool = False
    plot: bool = False
    turns: bool = False
    transcript: bool = False
    clips: bool = False
    videos: Sequence[str] = ()  # the stems that go back under the picture

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise CmfsepError(f"{self.template}: {fault}")

    def outputs(self, mixture: Mixture, stems: Sequence[str]) -> Outputs:
        def path(stem: str, suffix: str) -> Path:
            *folders, name = self._fill(mixture, stem)
            return self.root.joinpath(*folders, name + suffix)

        folder, tail, steps = None, "", self._fill(mixture, _ANY)
        if "{mixture}" in self.template and [step for step in steps if _ANY in step] == [_ANY]:
            folder = self.root.joinpath(*steps[: steps.index(_ANY)])
            tail = "/".join(steps[steps.index(_ANY) + 1 :])
        kind = ""
        if self.videos:
            from cmfsep.video.picture import video_suffix

            kind = video_suffix(mixture.path)
        return Outputs(
            {stem: path(stem, self.suffix) for stem in stems},
            remix=path(REMIX, self.suffix) if self.remix else None,
            plot=path(PLOT, ".png") if self.plot else None,
            rttm=path(TURNS, RTTM) if self.turns else None,
            audacity=path(TURNS, AUDACITY) if self.turns else None,
            clips=path(CLIPS, MANIFEST) if self.clips else None,
            videos={stem: path(stem, kind) for stem in self.videos if stem in (*stems, REMIX)},
            transcripts={end: path(TRANSCRIPT, end) for end in FORMATS if self.transcript},
            folder=folder,
            tail=tail and tail + self.suffix,
        )

    @property
    def joint_manifest(self) -> Path:
        """Of all the clips of a batch."""
        return self.root / f"{CLIPS}{self.part}{MANIFEST}"

    def _steps(self) -> list[str]:
        """The template's folders, and then its file's name."""
        template = self.template.replace("\\", "/").removesuffix(self.suffix)
        return template.removeprefix("./").split("/")

    def _fill(self, mixture: Mixture, stem: str) -> list[str]:
        values = {"folder": "-".join(mixture.subfolders), "mixture": mixture.name + self.part, "stem": stem}
        steps: list[str] = []
        for step in self._steps():
            if step == "{folder}":
                steps += mixture.subfolders
            else:
                steps.append(_FIELD.sub(lambda field: values[field[1]], step))
        if "{mixture}" not in self.template:
            steps[-1] += self.part
        return steps

    def _fault(self) -> str | None:
        steps = self._steps()
        plain = [_FIELD.sub("x", step) for step in steps]
        if unknown := re.search(r"\{[^{}]*\}?|\}", "/".join(plain)):
            return f"holds {unknown[0]}; expected {{mixture}}, {{stem}} or {{folder}}"
        if "{stem}" not in self.template:
            return "has no {stem}, so all of a mixture's stems would be one file"
        if Path(plain[-1]).suffix.lower() in AUDIO_SUFFIXES:
            return "has the suffix of another format; leave it out, and choose with --format"
        # Either could fill in as "..", since {folder} is empty for a mixture that is in no subfolder.
        if not plain[0] or any(step.replace("{folder}", "").startswith("..") for step in steps):
            return "leads out of the output folder; expected a path under -o"
        if steps[-1] == "{folder}":
            return "ends in {folder}; expected a file's name"
        faults = (f"has a name that {fault}" for step in plain if (fault := name_fault(step)))
        return next(faults, None)


def name_part(start: float | None, end: float | None) -> str:
    """What a preview adds to its mixture's name: _60s-90s, or _60s-end."""
    if start is None and end is None:
        return ""
    return f"_{start or 0:.10g}s-" + ("end" if end is None else f"{end:.10g}s")
