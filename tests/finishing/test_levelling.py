"""A level mix, measured by another's meter."""

import numpy as np
import pyloudnorm
import pytest
import soundfile
import soxr
from scipy.signal import resample, resample_poly
from signals import RATE, in_noise, noise, si_sdr

import cmfsep
from cmfsep.dsp.smoothing import by_sample
from cmfsep.finishing import spool
from cmfsep.finishing.limiter import limited
from cmfsep.finishing.loudness import block_powers, gated_power, power_of


def lufs(audio, rate=RATE):
    return pyloudnorm.Meter(rate).integrated_loudness(np.asarray(audio, float))


@pytest.fixture(scope="module")
def stems(speech):
    """The host speaks for 10 s, and then a guest who is 14 dB quieter."""
    host, guest = (speech(name, "train")[: 10 * RATE] for name in ("allison", "carlo"))
    host, guest = 0.05 * host / host.std(), 0.01 * guest / guest.std()
    return {"host": np.r_[host, 0 * guest], "guest": np.r_[0 * host, guest], "other": 1e-4 * noise(20 * RATE)}


@pytest.mark.parametrize("rate", [16000, 44100])
def test_the_meter_agrees_with_another(stems, rate):
    audio = soxr.resample(np.c_[stems["host"], 4 * stems["guest"]], RATE, rate)
    power = gated_power(block_powers([audio[None]], rate)[0])
    assert 10 * np.log10(power / power_of(lufs(audio, rate))) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("target", [-23, -16, -12])
def test_talkers_are_equal_at_the_target_and_under_the_ceiling(stems, target):
    mix = cmfsep.level(stems, RATE, target)
    assert lufs(mix) == pytest.approx(target, abs=0.4)
    assert abs(lufs(mix[: 10 * RATE]) - lufs(mix[10 * RATE :])) < 1
    assert np.abs(resample_poly(mix, 8, 1)).max() < 10 ** (-1 / 20)
    assert si_sdr(mix[10 * RATE :], stems["guest"][10 * RATE :]) > 14


def test_a_target_out_of_reach_is_mentioned(cli, write_audio, stems, tmp_path, caplog):
    mix = cmfsep.level({"guest": stems["guest"][-3 * RATE :]}, RATE, -10)
    assert float(caplog.text.split("reaches only ")[1].split()[0]) == pytest.approx(lufs(mix), abs=0.4)
    talk = write_audio("talk.wav", stems["guest"][-3 * RATE :])
    result = cli("separate", talk, "--talkers", 1, "--effort", "fast", "--level", -10, "-o", tmp_path)
    assert "remix.wav: reaches only" in result.stderr


def test_peaks_at_the_top_of_the_band_are_seen():
    """This is far harsher than speech: most of its power is high, and it is limited throughout."""
    hiss = np.diff(noise(RATE + 1)).astype(np.float32)
    assert np.abs(resample(limited(hiss[:, None], RATE, 1.0), 16 * RATE)).max() < 10 ** (0.5 / 20)


def test_the_background_has_one_gain_and_can_be_turned_down(stems):
    padded = {
        name: np.pad(stem, 3 * RATE, "wrap" if name == "other" else "constant")
        for name, stem in stems.items()
    }
    plain, down = (cmfsep.level(padded, RATE, -23, turn_down={"other": db}) for db in (0, 12))
    ends = np.s_[: 2 * RATE], np.s_[-2 * RATE :]
    gains = [mix[end].std() / padded["other"][end].std() for mix in (plain, down) for end in ends]
    assert 20 * np.log10(np.divide(gains, gains[0])) == pytest.approx([0, 0, -12, -12], abs=0.1)


def test_a_talker_who_drifts_is_followed(speech):
    voice = speech("carlo", "train")
    mix = cmfsep.level({"a": voice * np.geomspace(1, 0.2, len(voice))}, RATE, -23)
    assert abs(lufs(mix[: 15 * RATE]) - lufs(mix[-15 * RATE :])) < 2.5


def test_an_empty_stem_is_not_brought_up_and_silence_stays_silent(stems):
    leaky = {"host": stems["host"], "away": stems["other"]}
    assert cmfsep.level(leaky, RATE)[-RATE:].std() < 1e-3
    assert not cmfsep.level({"a": np.zeros((99, 2))}, RATE).any()


def test_blocks_do_not_show_in_the_mix(stems, monkeypatch):
    whole = cmfsep.level(stems, RATE, -12)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 100_000)
    np.testing.assert_allclose(cmfsep.level(stems, RATE, -12), whole, atol=1e-4)


@pytest.mark.parametrize(
    ("words", "target"), [(["--level"], -16), (["--level", "-19"], -19), (["--level=-23"], -23)]
)
def test_the_command_takes_a_target_or_none(cli, write_audio, stems, words, target, tmp_path):
    path = write_audio("a.wav", stems["guest"][10 * RATE : 14 * RATE])
    assert cli("separate", *words, path, "--talkers", 1, "--format", "flac", "-o", tmp_path).exit_code == 0
    assert lufs(soundfile.read(tmp_path / "a/remix.flac")[0]) == pytest.approx(target, abs=0.5)
    assert cli("separate", path, "--level", "16", "-o", tmp_path).exit_code == 2


def test_tracks_become_one_level_mix(cli, write_audio, stems, tmp_path):
    host, guest = stems["host"], stems["guest"]
    tracks = (
        write_audio("a.wav", host + 0.2 * guest + stems["other"]),
        write_audio("b.wav", guest + 0.03 * host),
    )
    assert cli("debleed", *tracks, "--level", "-19", "-o", tmp_path / "out").exit_code == 0
    mix = soundfile.read(tmp_path / "out/remix.wav")[0]
    assert [lufs(half) for half in np.split(mix, 2)] == pytest.approx([-19, -19], abs=1)


def test_turning_a_conversations_background_down_does_so(cli, write_audio, stems, tmp_path):
    talk = stems["host"] + 5 * stems["guest"]
    hiss = in_noise(talk, 5) - talk
    assert (
        cli(
            "separate",
            write_audio("a.wav", talk + hiss),
            "--talkers",
            2,
            "--effort",
            "fast",
            "--turn-down",
            "other=20",
            "-o",
            tmp_path,
        ).exit_code
        == 0
    )
    assert soundfile.read(tmp_path / "a/remix.wav")[0] @ hiss < 0.5 * hiss @ hiss


@pytest.mark.parametrize(("first", "last"), [(0, 80), (3, 4), (13, 61), (75, 90)])
def test_gains_by_sample_are_interpolated(first, last):
    gains = np.random.default_rng(0).random(10)
    wanted = np.interp(np.arange(first, last), 8 * np.arange(10) + 4, gains)
    np.testing.assert_allclose(by_sample(gains, 8, first, last), wanted, rtol=1e-5)
