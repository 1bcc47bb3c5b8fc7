"""Small operations on mono audio at the corpus's rate."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import soxr
from numpy.random import Generator
from scipy.signal import oaconvolve

from cmfsep.arrays import Real
from fitting.corpus import RATE

Item = TypeVar("Item")


def pick(items: Sequence[Item], random: Generator) -> Item:
    return items[random.integers(len(items))]


def pick_by_weight(weights: dict[Item, float], random: Generator) -> Item:
    chances = np.array(list(weights.values()))
    return list(weights)[random.choice(len(chances), p=chances / chances.sum())]


def log_uniform(low: float, high: float, random: Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def gain(decibels: float) -> np.float32:
    return np.float32(10 ** (decibels / 20))


def unit(audio: Real) -> Real:
    """At a mean power of one."""
    audio = np.asarray(audio, np.float32)
    return audio / (np.sqrt(audio @ audio / len(audio)) + np.float32(1e-12))


def faster(audio: Real, speed: float) -> Real:
    """Played faster. Pitch and formants rise together, so this makes another talker of a voice."""
    audio = np.asarray(audio, np.float32)
    # With a round rate, the resampler takes a third of the time.
    rate = round(RATE * speed, -2)
    return audio if rate == RATE else soxr.resample(audio, rate, RATE)


def through(audio: Real, response: Real) -> Real:
    """Filtered, and cut to its length."""
    return oaconvolve(audio, response)[: len(audio)]


def excerpt(clip: Real, length: int, random: Generator) -> Real:
    """So many samples from anywhere in the clip, which is looped if it is shorter."""
    start = random.integers(max(len(clip) - length, 1))
    return np.resize(clip[start : start + length], length).astype(np.float32)


def wandering(length: int, knots: int, random: Generator) -> Real:
    """Straight lines between so many standard normal values."""
    places = np.linspace(0, knots - 1, length)
    return np.interp(places, range(knots), random.standard_normal(knots)).astype(np.float32)


def add_at(audio: Real, start: int, part: Real) -> None:
    """Add as much of the part as falls within the audio. It may start before it."""
    within = part[max(-start, 0) : max(len(audio) - start, 0)]
    audio[max(start, 0) :][: len(within)] += within
