"""Choosing talkers who are hard to tell apart, as people in one conversation often are."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from fitting.corpus import Voice
from fitting.simulation.voices import median_pitch

CHILD_HZ = 255  # Above this median pitch most talkers are children, who are rarer in use than in the corpus.
PLENTY_SECONDS = 120  # More of one talker than this does not get them drawn more often.
# Fluent speech is what users record, so readers are drawn more often than those who say single words.
WEIGHTS = {"LibriSpeech": 2.0, "speech_commands": 0.4}


class Casting:
    """speeds: at each of which a voice counts as another talker. weights: of each data set in a draw."""

    def __init__(
        self, voices: Sequence[Voice], speeds: Sequence[float] = (1,), weights: Mapping[str, float] = WEIGHTS
    ) -> None:
        self.voices, self.speeds = voices, speeds
        self._pitches = np.outer([median_pitch(voice) for voice in voices], speeds)
        seconds = np.array([min(voice.seconds, PLENTY_SECONDS) for voice in voices])
        self._chances = np.sqrt(seconds)[:, None] * np.where(self._pitches > CHILD_HZ, 0.4, 1)
        self._data_sets = np.array([voice.data_set for voice in voices])
        self._chances *= np.array([weights.get(voice.data_set, 1) for voice in voices])[:, None]

    def draw(self, count: int, random: Generator) -> list[tuple[int, int]]:
        """Different voices, each with its speed, as indices. They often have a like pitch, and one origin."""
        chances = self._chances.copy()
        first = np.unravel_index(
            random.choice(chances.size, p=chances.ravel() / chances.sum()), chances.shape
        )
        if random.random() < 0.7:
            chances *= 1e-3 + np.exp(-0.5 * (np.log(self._pitches / self._pitches[first]) / 0.15) ** 2)
        if random.random() < 0.8:
            chances[self._data_sets != self._data_sets[first[0]]] *= 0.01
        totals = chances.sum(axis=1)
        voices = random.choice(len(totals), min(count, len(totals)), replace=False, p=totals / totals.sum())
        return [(n, random.choice(len(self.speeds), p=chances[n] / totals[n])) for n in voices]

    def like(self, name: str, random: Generator) -> Voice:
        """Another voice, most often with a like pitch and of the same origin."""
        own = [voice.name for voice in self.voices].index(name)
        chances = 1e-3 + np.exp(-0.5 * (np.log(self._pitches[:, 0] / self._pitches[own, 0]) / 0.2) ** 2)
        chances[self._data_sets != self._data_sets[own]] *= 0.05
        chances[own] = 0
        return self.voices[random.choice(len(chances), p=chances / chances.sum())]
