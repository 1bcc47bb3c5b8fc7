"""Survey a recording: choose, by what is known of its sources, what there is to learn from it."""

from collections.abc import Sequence

import numpy as np

from cmfsep.audio.recording import Recording
from cmfsep.core.solver import Solver
from cmfsep.diarization.excerpt import Downmix
from cmfsep.diarization.pipeline import Conversation, diarize, learn_labelled
from cmfsep.dsp.statistics import measure, sample_spectra
from cmfsep.progress import Progress, part_of
from cmfsep.separation.adaptation import adapt_to
from cmfsep.separation.components import learn_components
from cmfsep.separation.enrolment import common_grid
from cmfsep.separation.solvers import Solvers
from cmfsep.separation.survey import Survey, Talkers, Throughout
from cmfsep.settings import MAX_TALKERS, stem_names
from cmfsep.spatial.channel_gating import active_channels
from cmfsep.turns import Turn, within

SHORTEST = 20  # seconds. A shorter recording has less to teach than bases know already.
COMPONENT_SECONDS = 120  # that no-train factorises
ROOM_WINDOW = 0.088  # seconds. More of a room's echo fits into it than into the usual one.
CROWDED = 0.5  # of the speech in overlap, from which too little is alone to learn from


class Surveyor:
    """Surveys one recording. `people` are its stems less the catch-all, though bases may be a noise's."""

    def __init__(
        self, mixture: Recording, labels: Sequence[Turn], solvers: Solvers, progress: Progress
    ) -> None:
        self.mixture, self.labels, self.solvers = mixture, labels, solvers
        self.settings, self.bases, self.stft = solvers.settings, solvers.bases, solvers.stft(mixture.rate)
        self.names = stem_names(list(self.bases), self.settings, [turn.name for turn in labels])
        count = self.settings.talkers or len({*self.bases, *(turn.name for turn in labels)})
        self.people, self.catch_all = self.names[:count], count < len(self.names)
        self.levels = measure(mixture, part_of(progress, 0, 0.08))
        self.downmix = Downmix(mixture, self.levels)
        self.early, self.late = part_of(progress, 0.08, 0.7), part_of(progress, 0.7, 1)

    def survey(self) -> Survey:
        if self.settings.components:
            return self._plain(self._no_train(self.settings.components))
        all_trained = len(self.people) == len(self.bases)
        if len(self.people) == 1:
            return self._plain(self._trained()) if all_trained or self.settings.talkers else self._one_label()
        brief = self.mixture.length <= SHORTEST * self.mixture.rate
        if (
            all_trained
            and not self.labels
            and (brief or not self.settings.adapt or len(self.people) > MAX_TALKERS)
        ):
            return self._plain(self._trained())
        if found := diarize(self.downmix, self.people, self.labels, self.solvers, self.early):
            return self._conversation(found)
        if all_trained:
            return self._plain(self._trained())
        # The bases take what they can, and the next stem takes the rest.
        solver = self.solvers.of_bases([*self.bases.values(), None], self.mixture.rate)
        return self._plain(solver, "holds too little speech to tell its talkers apart")

    def _plain(self, solver: Solver, *notes: str) -> Survey:
        return Survey(
            self.names,
            self.stft,
            Throughout(solver, [*range(solver.sources)]),
            notes=self._about(notes),
            downmix=self.levels.axis,
        )

    def _about(self, notes: Sequence[str]) -> list[str]:
        return [f"{self.mixture.name}: {note}" for note in notes]

    def _attuned(self, solver: Solver) -> Solver:
        return adapt_to(solver, self.mixture, self.levels, self.stft, self.late, adapt=self.settings.adapt)

    def _trained(self) -> Solver:
        return self._attuned(self.solvers.trained(tuple(self.bases), self.mixture.rate, self.catch_all))

    def _no_train(self, count: int) -> Solver:
        grid = common_grid([], self.stft, self.mixture.rate)
        spectra = sample_spectra(self.mixture, self.levels, self.stft, grid, COMPONENT_SECONDS, self.early)
        return self.solvers.of_sources(grid, learn_components(spectra, grid, count, self.settings))

    def _one_label(self) -> Survey:
        """The rest is another talker if one is clearly heard. If not, the label marks a sample."""
        searching, learning = part_of(self.early, 0, 0.8), part_of(self.early, 0.8, 1)
        if not self.settings.other:
            found = diarize(self.downmix, self.names, self.labels, self.solvers, searching)
            if found and not found.doubtful:
                return self._conversation(found)
        sample = learn_labelled(self.downmix, self.labels, self.solvers.window, learning)
        solver = self.solvers.of_bases([sample] if sample else [], self.mixture.rate, catch_all=True)
        notes = (
            []
            if sample
            else ["its labels cover too little sound to learn from, so they are taken for a voice"]
        )
        return self._plain(self._attuned(solver), *notes)

    def _conversation(self, found: Conversation) -> Survey:
        background = self._background(found)
        longer = found.reverberant and not background and self.solvers.takes_any_window
        stft = self.solvers.stft(self.mixture.rate, ROOM_WINDOW if longer else None)
        known = list(zip(map(self.bases.get, found.names), found.learned, strict=True))
        solver = self.solvers.of_talkers(known, stft, self.mixture.rate)
        talkers = Talkers(solver, found.activity, list(map(self.names.index, found.names)))
        channels = np.ones((len(self.names), self.mixture.channels), bool)
        channels[talkers.stems] = active_channels(
            self.levels.powers, found.activity.at(self.levels.times)[0] > 0.9
        )
        return Survey(
            self.names,
            stft,
            throughout=background,
            talkers=talkers,
            within=channels,
            turns=within(found.names, found.activity.turns(), self.mixture.length / self.mixture.rate),
            notes=self._about(self._warnings(found)),
            downmix=self.levels.axis,
        )

    def _background(self, found: Conversation) -> Throughout | None:
        """What goes on under the talkers: sources with bases that take no turns, and the catch-all."""
        other = [len(self.names) - 1] if self.settings.other else []
        if not (found.steady or other):
            return None
        if set(found.names) <= self.bases.keys():
            stems = [self.names.index(name) if name in found.steady else None for name in self.bases]
            return Throughout(self._trained(), [*stems, *other])
        solver = self._attuned(self.solvers.trained(tuple(found.steady), self.mixture.rate, True))
        return Throughout(
            solver, [*map(self.names.index, found.steady), None] if found.steady else [None, *other]
        )

    def _warnings(self, found: Conversation) -> list[str]:
        notes = [
            f"{' and '.join(sorted(pair))} sound alike, and may be one voice that was split; "
            "if so count one talker fewer, and if not label a few seconds of each"
            for pair in found.alike
        ]
        if found.silent:
            count = len(self.people) - len(found.steady)
            notes.append(
                f"found {count - len(found.silent)} of {count} voices, "
                f"and none for {', '.join(found.silent)}; "
                "if more people speak, label a few seconds of each"
            )
        if found.overlap > CROWDED and not set(found.names) <= self.bases.keys():
            notes.append(
                "its talkers are seldom alone, so they were learned poorly; give a clean sample of each"
            )
        return notes
