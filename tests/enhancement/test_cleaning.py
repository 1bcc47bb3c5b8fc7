"""A voice against its background, with a sample of either, of both, or of neither."""

import numpy as np
import pytest
import soxr
from signals import RATE, gain, hum, in_noise, noise, si_sdr, through

import cmfsep


@pytest.fixture(scope="module")
def voice(speech):
    return speech("carlo", "test-3")[: 6 * RATE]


@pytest.fixture(scope="module")
def clean(voices):
    """clean(mixture, "voice") is the voice's stem, given a sample of that."""
    carlo, hiss = voices["carlo"], cmfsep.train(noise(3 * RATE, seed=1), RATE)
    samples = {"both": {"voice": carlo, "hiss": hiss}, "voice": {"voice": carlo}, "noise": {"hiss": hiss}}
    settings = cmfsep.Settings(effort="fast", other_name="rest")
    separators = {given: cmfsep.Separator(bases, settings) for given, bases in samples.items()}
    separators["none"] = cmfsep.Separator(None, cmfsep.Settings(effort="fast", talkers=1))
    stems = {"noise": "rest", "none": "talker-1"}
    return lambda mixture, given: separators[given].separate(mixture, RATE)[stems.get(given, "voice")]


@pytest.mark.parametrize("given", ["both", "voice", "noise", "none"])
@pytest.mark.parametrize(("snr", "least"), [(0, 6), (20, 21), (60, 28)])
def test_the_voice_comes_out_of_loud_noise_and_is_not_harmed_in_faint(clean, voice, given, snr, least):
    assert si_sdr(clean(in_noise(voice, snr), given), voice) > least


@pytest.mark.parametrize("given", ["voice", "none"])
def test_clicks_are_taken_out(clean, voice, given):
    clicks = noise(len(voice), 1500) * np.exp(-(np.arange(len(voice)) % 5300) / 120)
    assert si_sdr(clean(voice + clicks * voice.std() / clicks.std(), given), voice) > 6


@pytest.mark.parametrize("given", ["both", "voice", "noise", "none"])
def test_loud_fricatives_are_not_taken_for_noise(clean, voice, given):
    spectrum, high = np.fft.rfft(voice), np.fft.rfftfreq(len(voice), 1 / RATE) > 4000
    bright = np.fft.irfft(spectrum * np.where(high, 4, 1))
    found = np.fft.rfft(clean(in_noise(bright, 25), given))
    assert np.linalg.norm(found[high]) > 0.8 * 4 * np.linalg.norm(spectrum[high])


@pytest.mark.parametrize("given", ["voice", "none"])
def test_the_top_of_a_sharp_s_is_kept(clean, voice, given):
    hz = np.fft.rfftfreq(len(voice), 1 / RATE)
    hiss = np.fft.irfft(np.fft.rfft(voice) * ((hz > 4500) & (hz < 5500)))
    sharp = np.fft.irfft(np.roll(np.fft.rfft(hiss), np.sum(hz < 2400)))  # moved up, to 6.9 to 7.9 kHz
    sharp *= 0.3 * voice.std() / sharp.std()
    assert clean(in_noise(voice + sharp, 10), given) @ sharp > 0.85 * sharp @ sharp


@pytest.mark.parametrize("given", ["voice", "none"])
def test_above_8_khz_a_whine_and_a_hiss_go_and_the_voice_keeps_its_top(voices, voice, given):
    wide, time = soxr.resample(voice, RATE, 48000), np.arange(3 * len(voice)) / 48000
    fricatives = soxr.resample(through(voice, 4000, 7000), RATE, 48000)
    top = through(
        fricatives * np.cos(2 * np.pi * 16000 * time), 8500 / 3, 13000 / 3
    )  # mirrored to 9 to 12 kHz
    whine = 0.05 * voice.std() * np.sin(2 * np.pi * 15700 * time)
    hiss = 0.02 * voice.std() * noise(len(time), 8500 / 3, 8000)
    hint = {"bases": {"talker-1": voices["carlo"]}} if given == "voice" else {"talkers": 1}
    stem = cmfsep.separate(wide + top + whine + hiss, 48000, effort="fast", **hint)["talker-1"]
    kept = [stem @ part / (part @ part) for part in (top, whine, hiss)]
    assert kept[0] > 0.8 and kept[1] < 0.05 and kept[2] < 0.2


def test_it_follows_a_noise_that_changes(clean, voice):
    noises = [noise(len(voice), *band) for band in ((3000, 6000), (50, 400), (900, 1500))]
    stem = clean((voice + np.stack(noises) * voice.std()).ravel(), "none")
    assert min(si_sdr(part, voice) for part in stem.reshape(3, -1)) > 4


def test_the_background_is_as_quiet_far_from_the_voice_as_near_it(clean, voice):
    hiss = noise(36 * RATE) * voice.std() / 10
    stem = clean(hiss + np.pad(voice, (0, 30 * RATE)), "none")
    left = [20 * np.log10(stem[s * RATE : (s + 3) * RATE].std() / hiss.std()) for s in (8, 18, 30)]
    assert max(left) < -9
    assert np.ptp(left) < 5


def test_what_is_unlike_the_trained_noise_is_kept_though_it_is_no_voice(clean):
    time = np.arange(6 * RATE) / RATE
    bird = np.sin(2 * np.pi * 3000 * time + 60 * np.sin(20 * time)) * (time % 1 < 0.3)
    assert si_sdr(clean(in_noise(bird, 0), "noise"), bird) > 10


def test_it_takes_a_noise_from_beside_two_trained_voices(voices, references):
    truth = references()
    hiss = noise(len(truth["carlo"]), 1000) * truth["carlo"].std()
    stems = cmfsep.separate(sum(truth.values()) + hiss, RATE, voices, other=True, effort="fast")
    assert si_sdr(stems["other"], hiss) > 6
    assert gain(stems, truth | {"other": hiss}) > 4


def song(seconds, random):
    """Half-second notes with vibrato, each on a vowel of its own."""
    time, notes = np.arange(RATE // 2) / RATE, []
    for pitch in random.choice([196, 220, 247, 262, 294], 2 * seconds):
        phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.02 * np.sin(2 * np.pi * 5.5 * time))) / RATE
        harmonics = np.arange(1, 21)
        formants = random.uniform([400, 1000, 2600], [700, 1900, 2900])
        levels = (1 / (1 + ((pitch * harmonics[:, None] - formants) / 80) ** 2)).sum(axis=1) / harmonics**1.5
        note = levels @ np.sin(np.outer(harmonics, phase))
        notes.append(0.05 * note / note.std() * np.hanning(len(time)) ** 0.3)
    return np.concatenate(notes).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_a_sampled_song_is_told_from_a_noise_in_another_band(seed):
    random = np.random.default_rng(seed)
    sample, sung = song(20, random), through(song(6, random), 300, 3000)
    hiss = in_noise(sung, 10) - sung
    stem = cmfsep.separate(sung + hiss, RATE, {"singer": cmfsep.train(sample, RATE)})["singer"]
    assert stem @ sung > 0.5 * (sung @ sung)
    assert stem @ hiss < 0.2 * (hiss @ hiss)


def test_a_catch_all_with_nothing_to_catch_costs_little(voices, references):
    truth = references()
    plain, beside = (
        cmfsep.separate(sum(truth.values()), RATE, voices, other=other) for other in (False, True)
    )
    assert gain(beside, truth) > gain(plain, truth) - 0.5


def test_one_recording_leaves_no_trace_in_the_next(clean, voice):
    first = clean(in_noise(voice[: 2 * RATE], 10), "both")
    clean(noise(2 * RATE, 300, 900), "both")
    assert np.array_equal(clean(in_noise(voice[: 2 * RATE], 10), "both"), first)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("given", ["both", "voice", "noise", "none"])
def test_degenerate_audio_gives_finite_stems(clean, given):
    click, time = np.eye(1, 2 * RATE, 9000)[0], np.arange(RATE)
    for audio in (
        np.zeros(9),
        np.ones(99),
        np.ones(1),
        click,
        1e29 * click,
        1e-30 * noise(RATE),
        (-1.0) ** time,
        np.sin(time / 8),
    ):
        assert np.isfinite(clean(audio, given)).all()


@pytest.mark.parametrize("given", ["both", "voice", "noise", "none"])
def test_hum_comes_off_from_under_the_voice(clean, voice, given):
    assert si_sdr(clean(voice + hum(len(voice), 60) * voice.std() / 3, given), voice) > 24


def test_a_child_is_no_noise(clean, voice, speech):
    child = soxr.resample(speech("allison", "test-2")[: 5 * RATE], 1.7 * RATE, RATE)
    assert si_sdr(clean(in_noise(np.r_[voice, child], 40), "none")[len(voice) :], child) > 20


def test_a_talker_over_the_trained_one_is_not_made_worse(voices, references):
    truth = references()
    stems = cmfsep.separate(sum(truth.values()), RATE, {"carlo": voices["carlo"]}, other_name="allison")
    assert gain(stems, truth) > 0.5


def test_the_gain_does_not_hang_on_where_the_recording_starts(clean, voice):
    mixture = voice + noise(len(voice)) * np.sin(np.arange(len(voice)) / 900) ** 8 * 2 * voice.std()
    found = [si_sdr(clean(np.pad(mixture, (n, 0)), "voice")[n:], voice) for n in (0, 777, 9 * RATE)]
    assert np.ptp(found) < 0.7
