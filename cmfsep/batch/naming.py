"""Where a mixture's outputs go."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cmfsep.audio.formats import AUDIO_SUFFIXES
from cmfsep.batch.finding import Mixture
from cmfsep.errors import CmfsepError
from cmfsep.labels.files import AUDACITY, RTTM, TURNS
from cmfsep.stems import REMIX
from cmfsep.system.paths import name_fault

TEMPLATE = "{folder}/{mixture}/{stem}"
PLOT = "spectrograms"
TRANSCRIPT = "transcript"
CLIPS = "clips"
CLIPS_SUFFIX = ".jsonl"

_ANY_STEM = "\0"  # This stands for any stem's name, and is in no real one.
_FIELD = re.compile(r"\{(folder|mixture|stem)\}")


@dataclass(frozen=True)
class Outputs:
    """The files of one mixture. Those that were not asked for are None or empty.

    clips: the clips' manifest. videos: by stem. transcripts: by suffix.
    folder, tail: where to look for an earlier run's stems, if the template allows it. A stem called NAME
        would be folder/NAME.wav, or with a tail, folder/NAME/tail.
    """

    stems: dict[str, Path]
    remix: Path | None = None
    plot: Path | None = None
    rttm: Path | None = None
    audacity: Path | None = None
    clips: Path | None = None
    videos: dict[str, Path] = field(default_factory=dict)
    transcripts: dict[str, Path] = field(default_factory=dict)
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
        """Without the files of any other stems."""
        videos = {name: path for name, path in self.videos.items() if name in (*stems, REMIX)}
        return replace(self, stems={name: self.stems[name] for name in stems}, videos=videos)

    def absolute(self) -> "Outputs":
        fields = dict(vars(self))
        for name, value in fields.items():
            if isinstance(value, Path):
                fields[name] = value.absolute()
            elif isinstance(value, dict):
                fields[name] = {key: path.absolute() for key, path in value.items()}
        return Outputs(**fields)


@dataclass(frozen=True, kw_only=True)
class OutputLayout:
    """Which outputs each mixture gets, and where under `root` they go.

    part: is added to a mixture's name, so that a preview never passes for the whole (see `name_part`).
    videos: the stems that become the sound of a copy of the video.
    """

    root: Path
    template: str = TEMPLATE
    suffix: str = ".wav"
    part: str = ""
    remix: bool = False
    plot: bool = False
    turns: bool = False
    transcript: bool = False
    clips: bool = False
    videos: Sequence[str] = ()

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise CmfsepError(f"{self.template}: {fault}")

    def outputs(self, mixture: Mixture, stems: Sequence[str]) -> Outputs:
        def path(stem: str, suffix: str) -> Path:
            *folders, name = self._fill(mixture, stem)
            return self.root.joinpath(*folders, name + suffix)

        folder, tail = self._stems_place(mixture)
        container = ""
        if self.videos:
            from cmfsep.video.picture import video_suffix

            container = video_suffix(mixture.path)
        transcripts = {}
        if self.transcript:
            from cmfsep.transcription.formats import FORMATS

            transcripts = {suffix: path(TRANSCRIPT, suffix) for suffix in FORMATS}
        return Outputs(
            {stem: path(stem, self.suffix) for stem in stems},
            remix=path(REMIX, self.suffix) if self.remix else None,
            plot=path(PLOT, ".png") if self.plot else None,
            rttm=path(TURNS, RTTM) if self.turns else None,
            audacity=path(TURNS, AUDACITY) if self.turns else None,
            clips=path(CLIPS, CLIPS_SUFFIX) if self.clips else None,
            videos={stem: path(stem, container) for stem in self.videos if stem in (*stems, REMIX)},
            transcripts=transcripts,
            folder=folder,
            tail=tail,
        )

    @property
    def joint_manifest(self) -> Path:
        """The manifest of all the clips of a batch."""
        return self.root / f"{CLIPS}{self.part}{CLIPS_SUFFIX}"

    def _stems_place(self, mixture: Mixture) -> tuple[Path | None, str]:
        """The `folder` and `tail` of Outputs, if {stem} is in one step of the path and is all of it."""
        steps = self._fill(mixture, _ANY_STEM)
        steps_with_stem = [step for step in steps if _ANY_STEM in step]
        if "{mixture}" not in self.template or steps_with_stem != [_ANY_STEM]:
            return None, ""
        index = steps.index(_ANY_STEM)
        before, after = steps[:index], steps[index + 1 :]
        return self.root.joinpath(*before), "/".join(after) + self.suffix if after else ""

    def _steps(self) -> list[str]:
        """The template's folders, and then its file's name."""
        template = self.template.replace("\\", "/").removesuffix(self.suffix)
        return template.removeprefix("./").split("/")

    def _fill(self, mixture: Mixture, stem: str) -> list[str]:
        """The template's steps, with their fields filled in."""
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
        """What is wrong with the template, if anything is."""
        steps = self._steps()
        filled = [_FIELD.sub("x", step) for step in steps]
        if unknown := re.search(r"\{[^{}]*\}?|\}", "/".join(filled)):
            return f"holds {unknown[0]}; expected {{mixture}}, {{stem}} or {{folder}}"
        if "{stem}" not in self.template:
            return "has no {stem}, so all of a mixture's stems would be one file"
        if Path(filled[-1]).suffix.lower() in AUDIO_SUFFIXES:
            return "has the suffix of another format; leave it out, and choose with --format"
        is_absolute = filled[0] == ""
        # "{folder}.." goes up too, because {folder} is empty for a mixture that is in no subfolder.
        if is_absolute or any(step.replace("{folder}", "").startswith("..") for step in steps):
            return "leads out of the output folder; expected a path under -o"
        if steps[-1] == "{folder}":
            return "ends in {folder}; expected a file's name"
        for step in filled:
            if fault := name_fault(step):
                return f"has a name that {fault}"
        return None


def name_part(start: float | None, end: float | None) -> str:
    """What a preview adds to its mixture's name: _60s-90s, or _60s-end."""
    if start is None and end is None:
        return ""
    return f"_{start or 0:.10g}s-" + ("end" if end is None else f"{end:.10g}s")
