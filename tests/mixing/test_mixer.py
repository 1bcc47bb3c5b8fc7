"""`mix`, on arrays and on files."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError, mix


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(0, 0.05, shape)


def tone(hertz, rate, seconds=1.0):
    return 0.2 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


def ratio(target, *maskers):
    energies = [np.sum(np.square(audio, dtype=float)) for audio in (target, sum(maskers))]
    return 10 * np.log10(energies[0] / energies[1])


@given(
    lengths=st.lists(st.integers(1, 200_000), min_size=2, max_size=4),
    channels=st.integers(1, 3),
    level=st.sampled_from([1e-12, 1e-3, 1, 1e12]),
    tmr=st.floats(-60, 60),
    length=st.sampled_from(["target", "shortest", "longest"]),
)
def test_the_ratio_is_exact_nothing_clips_and_references_sum(lengths, channels, level, tmr, length):
    target, *maskers = (noise(seed, count, channels) for seed, count in enumerate(lengths))
    mixture, references = mix(level * target, *maskers, tmr=tmr, length=length)
    expected = {"target": lengths[0], "shortest": min(lengths), "longest": max(lengths)}[length]
    assert mixture.shape == (expected, channels)
    assert ratio(*references) == pytest.approx(tmr, abs=1e-3)
    assert np.abs([mixture, *references]).max() <= 1
    np.testing.assert_array_equal(sum(references), mixture)


def test_the_target_keeps_its_level_and_the_maskers_their_balance():
    target, near, far = noise(0, 150_000), noise(1, 200_000), 0.1 * noise(2, 1000)
    _, references = mix(target, near, far, tmr=6)
    np.testing.assert_array_equal(references[0], target.astype(np.float32))
    gain = references[1][0] / near[0]
    np.testing.assert_allclose(references[1], gain * near[:150_000], rtol=1e-5)
    np.testing.assert_allclose(references[2], gain * np.pad(far, (0, 149_000)), rtol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([np.zeros(9), np.ones(9)], {}, "the target: is silent;"),
        ([np.ones(9), np.ones(9), np.zeros(9)], {}, "masker 2: is silent;"),
        ([np.ones(9), np.r_[np.zeros(9), 1]], {}, "masker 1: is silent in the part that is mixed"),
        ([np.ones(9), np.ones(9), -np.ones(9)], {}, "cancel"),
        ([np.ones((9, 2)), np.ones((9, 3))], {}, "the target: has 2 channels; expected 1, or 3"),
        ([np.ones(9)], {}, "at least one masker"),
        ([np.ones(9), np.ones(9)], {"tmr": float("nan")}, "tmr is nan"),
        ([np.ones(9), np.ones(9)], {"tmr": "3"}, "tmr is '3'"),
        ([np.ones(9), [[1.0], []]], {}, "masker 1: cannot be made an array"),
        ([np.ones(9), np.ones(9)], {"length": "first"}, "length is 'first'"),
    ],
)
def test_refusals(inputs, options, message):
    with pytest.raises(CmfsepError, match=message):
        mix(*inputs, **options)


def test_files_of_other_rates_and_channels_take_the_targets_rate(cli, write_audio, tmp_path):
    target = write_audio("voice.wav", tone(440, 16000))
    masker = write_audio("hum.wav", np.stack([tone(1000, 44100, 2), tone(9000, 44100, 2)], axis=1), 44100)
    paths = [tmp_path / name for name in ("mix.wav", "truth/voice.wav", "truth/hum.wav")]
    result = cli("mix", target, masker, "--tmr", "-3", "-o", paths[0], "--references", tmp_path / "truth")
    assert (result.exit_code, result.stdout.split(), result.stderr) == (0, list(map(str, paths)), "")
    (mixture, rate), (voice, _), (hum, _) = (soundfile.read(path, dtype="float32") for path in paths)
    assert (mixture.shape, rate) == ((16000, 2), 16000)
    np.testing.assert_array_equal(voice + hum, mixture)
    assert ratio(voice, hum) == pytest.approx(-3, abs=1e-4)
    np.testing.assert_allclose(voice.T, [tone(440, 16000)] * 2, atol=1e-7)
    assert np.corrcoef(hum[:, 0], tone(1000, 16000))[0, 1] > 0.9999  # not delayed
    assert np.abs(hum[500:, 1]).max() < 1e-4  # 9 kHz is filtered out, not folded down


@pytest.mark.parametrize(("length", "samples"), [("target", 200), ("shortest", 100), ("longest", 300)])
def test_the_command_writes_the_length_and_format_asked_for(cli, write_audio, tmp_path, length, samples):
    inputs = [write_audio(f"{count}.wav", noise(count, count)) for count in (200, 100, 300)]
    cli("mix", *inputs, "-o", tmp_path / "mix.wav", "--length", length, "--format", "pcm16")
    info = soundfile.info(tmp_path / "mix.wav")
    assert (info.frames, info.subtype) == (samples, "PCM_16")


def test_references_of_one_name_must_be_named_apart(cli, write_audio, tmp_path):
    inputs = [write_audio(f"{who}/test.wav", noise(seed, 99)) for seed, who in enumerate("ab")]
    command = ["mix", *inputs, "-o", tmp_path / "out" / "mix.flac", "--references", tmp_path / "out"]
    result = cli(*command)
    assert result.exit_code == 1 and "--name" in result.stderr and not (tmp_path / "out").exists()
    assert (
        cli(*command, "--name", "a").exit_code
        == cli(*command, "--name", "a", "--name", "../b").exit_code
        == 2
    )
    assert cli(*command, "--name", "a", "--name", "b").exit_code == 0
    found = {path.name: soundfile.info(path).format for path in (tmp_path / "out").iterdir()}
    assert found == {"mix.flac": "FLAC", "a.flac": "FLAC", "b.flac": "FLAC"}


def test_a_lossy_mixture_has_exact_references(cli, write_audio, tmp_path):
    inputs = [write_audio(f"{hertz}.wav", tone(hertz, 16000)) for hertz in (440, 1000)]
    assert cli("mix", *inputs, "-o", tmp_path / "mix.mp3", "--references", tmp_path / "truth").exit_code == 0
    assert soundfile.info(tmp_path / "mix.mp3").format == "MP3"
    np.testing.assert_allclose(soundfile.read(tmp_path / "truth/440.wav")[0], tone(440, 16000), atol=1e-7)


def test_bad_commands_write_nothing(cli, write_audio, tmp_path):
    voice, hush = write_audio("voice.wav", noise(0, 99)), write_audio("hush.wav", np.zeros(99))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, status, message in [
        ([voice, hush, "-o", tmp_path / "mix.wav"], 1, "hush.wav: is silent"),
        ([voice, voice, "-o", voice], 1, "would replace the input"),
        ([voice, hush, "-o", tmp_path / "mix.wav", "--references", tmp_path], 1, "would replace the input"),
        ([voice, voice, "-o", tmp_path / "mix.aiff"], 2, "must end in .wav"),
        ([voice, voice, "-o", tmp_path / "mix.wav", "--stream", 2], 1, "stream 2"),
        (["-", "-", "-o", tmp_path / "mix.wav"], 2, "only once"),
    ]:
        result = cli("mix", *arguments)
        assert result.exit_code == status and message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
