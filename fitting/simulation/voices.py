"""Ways of speaking that read speech lacks: raised, slow, whispered, sung, hesitant and laughing."""

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, lfilter

from cmfsep.arrays import Complex, Real
from cmfsep.dsp.stft import Stft
from fitting.corpus import RATE, Voice
from fitting.simulation.signals import add_at, faster, log_uniform, pick, pick_by_weight, unit, wandering

SHORT = Stft(512, overlap=2)  # A window that holds a few periods of any voice
LONG = Stft(1024, overlap=4)  # A window that parts a deep voice's harmonics
ENVELOPE_TERMS = 26  # These many cepstral terms hold the formants, and no pitch under 600 Hz.

# How often a stretch of speech is spoken in each manner.
MANNERS = {"plain": 68, "intoned": 16, "raised": 11, "slow": 3, "sung": 1, "whispered": 1}
# The least and the most by which a manner multiplies the pitch.
PITCHES = {"intoned": (0.84, 1.2), "raised": (1.12, 1.45), "slow": (0.9, 1.25), "acted": (1.4, 2.2)}
# The same for the tempo, where that is not about the usual one.
TEMPOS = {"slow": (0.25, 0.7), "acted": (0.4, 0.9)}


def utter(voice: Voice, length: int, random: Generator, pause: float = 0.12) -> Real:
    """So many samples of one talker, from anywhere in their speech. pause: its mean length in seconds."""
    index = random.integers(len(voice.utterances))
    first = voice.utterances[index]
    audio, at = np.zeros(length, np.float32), -random.integers(max(len(first) - length // 2, 1))
    while at < length:
        utterance = voice.utterances[index % len(voice.utterances)]
        add_at(audio, at, utterance)
        at += len(utterance) + int(random.exponential(pause) * RATE)
        index += 1
    return audio


def any_manner(random: Generator) -> str:
    return pick_by_weight(MANNERS, random)


def in_manner(audio: Real, manner: str, random: Generator) -> Real:
    """The same talker, speaking in one of the MANNERS. The result may be longer or shorter."""
    match manner:
        case "intoned":
            return in_register(audio, log_uniform(0.84, 1.2, random))
        case "raised":
            # Vocal effort lifts the pitch, and the high harmonics against the low ones.
            higher = in_register(audio, random.uniform(1.12, 1.45))
            return higher - random.uniform(-0.3, 0.8) * np.roll(higher, 1)
        case "slow":
            return slowed(in_register(audio, random.uniform(0.95, 1.15)), random.uniform(0.25, 0.7))
        case "sung":
            return sung(audio, random)
        case "whispered":
            return whispered(audio, random)
    return audio


def in_register(audio: Real, pitch: float) -> Real:
    """The same talker at so many times the pitch: played faster, with the formants put back."""
    return _with_formants_back(faster(audio, pitch), np.array([pitch]))


def slowed(audio: Real, tempo: float, locked: bool = True) -> Real:
    """At the same pitch, by a phase vocoder.

    locked: whether a harmonic's bins keep their phases relative to its peak. Otherwise it sounds hollow.
    """
    spectrum = LONG.analyse(audio)
    magnitudes = np.abs(spectrum)
    phasors = (spectrum + np.float32(1e-12)) / (magnitudes + np.float32(1e-12))
    sources = 1 + np.arange(0, len(spectrum) - 1, tempo).astype(int)
    advanced = phasors[0] * np.cumprod((phasors[1:] * phasors[:-1].conj())[sources - 1], axis=0)
    turns = advanced * phasors[sources].conj()
    if locked:
        turns = np.take_along_axis(turns, _nearest_peaks(magnitudes)[sources], axis=1)
    return LONG.synthesise(spectrum[sources] * turns, int(len(audio) / tempo))


def _nearest_peaks(magnitudes: Real) -> np.ndarray:
    """(frames, bins): the bin that three steps uphill from each lead to."""
    padded = np.pad(magnitudes, ((0, 0), (1, 1)), constant_values=-1)
    lower, higher = padded[:, :-2], padded[:, 2:]
    steps = np.where(np.maximum(lower, higher) <= magnitudes, 0, np.where(lower >= higher, -1, 1))
    uphill = np.arange(magnitudes.size) + steps.ravel()
    return uphill[uphill[uphill]].reshape(magnitudes.shape) % magnitudes.shape[1]


def reshaped(audio: Real, manner: str, random: Generator) -> Real:
    """As `in_manner`, but harder: the formants follow the pitch in part, and the tempo does not."""
    if manner not in PITCHES:
        return in_manner(audio, manner, random)
    pitch = log_uniform(*PITCHES[manner], random)
    tempo = random.uniform(*TEMPOS.get(manner, (0.8, 1.15)))
    terms, share = random.integers(20, 30), random.uniform(0.4, 0.9)
    audio = _with_formants_back(faster(audio, pitch), np.array([pitch]), terms, share)
    audio = slowed(audio, tempo / pitch, locked=random.random() < 0.6)
    return audio - random.uniform(-0.3, 0.8) * np.roll(audio, 1) if manner == "raised" else audio


def sung(audio: Real, random: Generator) -> Real:
    """Drawn out, and moved from note to note with a vibrato."""
    audio = slowed(audio, random.uniform(0.35, 0.6))
    beat, time = int(random.uniform(0.25, 0.6) * RATE), np.arange(len(audio)) / RATE
    semitones = random.choice([0, 2, 4, 5, 7], len(audio) // beat + 1).repeat(beat)[: len(audio)]
    pitch = 2 ** (uniform_filter1d(semitones / 12, RATE // 20)) * (1 + 0.02 * np.sin(35 * time))
    places = pitch.cumsum()
    places = places[places < len(audio)]
    moved = np.interp(places, range(len(audio)), audio).astype(np.float32)
    return _with_formants_back(moved, np.resize(pitch[:: SHORT.hop], SHORT.count(len(moved))))


def whispered(audio: Real, random: Generator) -> Real:
    """Noise in place of the voicing, with the same formants and little bass."""
    envelope = np.exp(_log_envelope(SHORT.analyse(audio)))
    bass_cut = np.minimum(np.arange(SHORT.bins) * RATE / SHORT.size / 1000, 1) ** 1.5
    breath = SHORT.analyse(random.standard_normal(len(audio), np.float32))
    return SHORT.synthesise(breath * envelope * bass_cut, len(audio))


def _with_formants_back(audio: Real, pitches: Real, terms: int = ENVELOPE_TERMS, share: float = 1) -> Real:
    """pitches: how many times faster each frame was played, or all. share: of the correction that is made."""
    spectrum = SHORT.analyse(audio)
    envelope = _log_envelope(spectrum, terms)
    origins = np.rint(np.arange(SHORT.bins) * pitches[:, None]).astype(int).clip(0, SHORT.bins - 1)
    wanted = np.take_along_axis(envelope, origins, axis=1)
    return SHORT.synthesise(spectrum * np.exp(share * (wanted - envelope).clip(-3, 3)), len(audio))


def _log_envelope(spectrum: Complex, terms: int = ENVELOPE_TERMS) -> Real:
    # Each bin is lifted to its neighbours first, so that the envelope follows the harmonics' peaks.
    magnitudes = np.sqrt(uniform_filter1d(np.square(np.abs(spectrum)), 3).clip(0))
    cepstra = fft.irfft(np.log(magnitudes + np.float32(1e-4) * magnitudes.max() + np.float32(1e-20)))
    cepstra[:, terms : 1 - terms] = 0
    return fft.rfft(cepstra).real


def hesitation(speech: Real, random: Generator) -> Real:
    """A filled pause: a few periods of the loudest vowel, drawn out, with a pitch that sinks and wavers."""
    vowel = np.resize(speech[max(np.abs(speech).argmax() - 400, 0) :], 1200).astype(np.float32)
    period = 45 + np.correlate(vowel[:720], vowel[:500])[45:].argmax()
    fade = np.linspace(0, 1, 2 * period)
    loop = (1 - fade) * vowel[2 * period : 4 * period] + fade * vowel[: 2 * period]
    length = int(random.uniform(0.2, 0.8) * RATE)
    sinking = np.linspace(0, random.normal(0.08, 0.1), length)
    speed = random.uniform(0.8, 1) * np.exp(0.03 * wandering(length, 8, random) - sinking)
    sound = np.interp(speed.cumsum(), range(2 * period), loop, period=2 * period) * np.hanning(length) ** 0.3
    if random.random() < 0.4:
        sound = lfilter(*butter(2, 400, fs=RATE), sound)  # With the lips closed it is "mm".
    return (sound * random.uniform(0.15, 0.6)).astype(np.float32)


def laugh(voice: Voice, random: Generator) -> Real:
    """One breathy vowel, again and again, falling in pitch."""
    speech = pick(voice.utterances, random)
    vowel = np.resize(speech[max(np.abs(speech).argmax() - 1200, 0) :], random.integers(1800, 3200))
    pitch, period, calls = random.uniform(1.1, 1.9), random.integers(2600, 4000), random.integers(4, 12)
    audio = np.zeros((calls + 1) * period, np.float32)
    for n in range(calls):
        call = unit(in_register(vowel, pitch * 0.97**n * random.uniform(0.95, 1.05)))
        call += random.uniform(0.1, 0.8) * unit(whispered(call, random))
        add_at(audio, n * period + random.integers(300), 0.9**n * call * np.hanning(len(call)))
    return audio


def whistle(audio: Real, random: Generator) -> Real:
    """What a sharp "s" adds: a narrow band of hiss, wherever this speech has a fricative."""
    treble = lfilter(*butter(3, 3000, "high", fs=RATE), audio)
    hiss, whole = (uniform_filter1d(np.square(x), RATE // 100).clip(0) + 1e-12 for x in (treble, audio))
    hz, middle = fft.rfftfreq(len(audio), 1 / RATE), random.uniform(4500, 8500)
    band = 1 / (1 + ((hz - middle) / log_uniform(150, 1500, random)) ** 2)
    noise = fft.irfft(fft.rfft(random.standard_normal(len(audio))) * band, len(audio))
    return unit(noise * np.sqrt(hiss) * np.minimum(hiss / whole, 1))


def median_pitch(voice: Voice) -> float:
    """In Hz, by the autocorrelation of the loud frames."""
    audio = np.concatenate(voice.utterances[:20])[: 15 * RATE].astype(np.float32)
    correlation = fft.irfft(np.abs(Stft(1024, 2).analyse(audio, 80)), 1024)
    loud = correlation[correlation[:, 0] >= np.quantile(correlation[:, 0], 0.6)]
    return RATE / (40 + float(np.median(loud[:, 40:230].argmax(axis=1))))
