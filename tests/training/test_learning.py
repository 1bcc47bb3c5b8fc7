import json
import subprocess
import sys
import tracemalloc
from itertools import repeat

import numpy as np
import pytest
import soxr
from signals import RATE, noise, si_sdr
from threadpoolctl import threadpool_limits

import cmfsep
from cmfsep import Bases, CmfsepError
from cmfsep.training import selection


@pytest.fixture
def voice(speech):
    return speech("carlo", "train")[: 4 * RATE]


def test_copied_bases_are_the_audio(voice):
    assert si_sdr(cmfsep.train(voice, RATE).audio, voice) > 40


@pytest.mark.parametrize("image", [(1, -1), (0, 1)])
def test_antiphase_and_dead_channels_lose_nothing(voice, image):
    assert si_sdr(cmfsep.train(np.outer(voice, image), RATE).audio, voice) > 40


def test_files_of_different_rates_and_levels_join_at_the_rate_that_most_have(voice):
    clips = [voice[:RATE], 1e-3 * soxr.resample(voice, RATE, 44100), soxr.resample(voice[:RATE], RATE, 96000)]
    bases = cmfsep.train(clips, [RATE, 44100, 96000])
    assert (bases.rate, bases.seconds) == (44100, pytest.approx(6, abs=0.01))
    assert bases.audio[44100 : 5 * 44100].std() == pytest.approx(bases.audio[:44100].std(), rel=0.1)


def test_long_audio_keeps_its_rare_sounds_and_drops_pauses_and_repeats(monkeypatch):
    monkeypatch.setattr(selection, "MAX_SECONDS", 10)
    common, rare = noise(RATE, 100, 1000), noise(RATE, 4000, 6000)
    bases = cmfsep.train(np.concatenate([*[common] * 18, np.zeros(30 * RATE), rare]), RATE)
    assert bases.seconds == 10
    assert si_sdr(bases.audio[-RATE:], rare) > 20


def test_very_long_audio_is_sampled_from_start_to_end(monkeypatch):
    monkeypatch.setattr(selection, "MAX_SECONDS", 10)
    tones = [np.sin(2 * np.pi * hz * np.arange(RATE) / RATE) for hz in range(200, 4200, 20)]
    seconds = cmfsep.train(np.concatenate(tones), RATE).audio.reshape(10, RATE)
    pitches = np.abs(np.fft.rfft(seconds)).argmax(axis=1)
    assert pitches.min() < 1000
    assert pitches.max() > 3400


@pytest.mark.parametrize("model", ["cmf", "nmf", "kameoka"])
def test_factorised_bases_have_the_rank_and_carry_audio_only_for_cmf(voice, model):
    done = []
    bases = cmfsep.train(voice, RATE, method="factorize", rank=7, model=model, progress=done.append)
    assert bases.spectra.shape == (7, 513)
    assert (bases.audio.size, bool(bases.examples.size)) == (0, model == "cmf")
    assert done == sorted(done)
    assert done[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 5}, "no rank"),
        ({"method": "factorize", "rank": 900}, "too few"),
        ({"cost": "euclidean"}, "serve every model"),
        ({"method": "factorize", "model": "kameoka", "cost": "kl"}, "always Euclidean"),
        ({"window": 64}, "window, in seconds, is 64"),
    ],
)
def test_bad_options_are_named(voice, options, message):
    with pytest.raises(CmfsepError, match=message):
        cmfsep.train(voice, RATE, **options)


@pytest.mark.parametrize(
    "name",
    ["audio", "rate", "ranges", "labels", "talker", "method", "rank", "model", "cost", "window", "progress"],
)
def test_any_bad_argument_raises_our_error(name, voice):
    for value in ("x", -1, 2.5, np.nan, True, [], [[1], [2, 3]], {}, np.zeros((2, 2, 2)), object()):
        with pytest.raises(CmfsepError):
            cmfsep.train(
                **{"audio": voice[:2000], "rate": RATE, "method": "factorize", "rank": 2, name: value}
            )


def test_factorising_gives_the_same_bytes_on_any_number_of_cores(voice):
    found = []
    for cores in (1, 4):
        with threadpool_limits(cores):
            found.append(cmfsep.train(voice, RATE, method="factorize", rank=30).spectra.tobytes())
    assert found[0] == found[1]


def test_many_channels_at_a_high_rate_are_never_held_for_a_whole_second():
    class Wide:
        name, rate, channels, length = "wide", 384_000, 64, 96 * 4096

        def blocks(self):
            yield from repeat(np.outer(noise(4096), np.ones(64)).astype(np.float32), 96)

    tracemalloc.start()
    try:
        assert len(selection.select([Wide()], 1, lambda done: None).audio) == Wide.length // 8
        assert tracemalloc.get_traced_memory()[1] < 50e6  # a second is 98 MB
    finally:
        tracemalloc.stop()


def test_inspect_gives_the_files_version_and_not_the_programs(cli, voice, tmp_path, monkeypatch):
    cmfsep.train(voice, RATE).save(path := tmp_path / "old.npz")
    monkeypatch.setattr("cmfsep.bases.stored.VERSION", 2)
    assert "version 1\n" in cli("inspect", path).stdout
    assert json.loads(cli("inspect", path, "--json").stdout)["version"] == 1


def test_the_command_takes_a_time_range(cli, write_audio, voice, tmp_path):
    output = tmp_path / "new" / "part"
    result = cli("train", write_audio("a.wav", voice), "--start", "0:01", "--end", 2.5, "-o", output)
    assert (result.exit_code, result.stdout) == (0, f"{output}\n")
    assert si_sdr(Bases.load(output).audio, voice[RATE : 5 * RATE // 2]) > 20


def test_the_commands_options_shape_the_bases(cli, write_audio, voice, tmp_path):
    options = ["--method", "factorize", "--rank", 5, "--model", "nmf", "--window", 32]
    assert cli("train", write_audio("a.wav", voice), *options, "-o", tmp_path / "a.npz").exit_code == 0
    bases = Bases.load(tmp_path / "a.npz")
    assert (bases.spectra.shape, bases.model, bases.examples.size) == ((5, 257), "nmf", 0)


def test_files_a_folder_and_a_pipe_give_the_same_bytes(cli, write_audio, voice, tmp_path):
    a, b = write_audio("in/a.wav", voice[:RATE]), write_audio("in/b.wav", voice[RATE:])
    cli("train", a, b, "-o", tmp_path / "1.npz")
    cli("train", a.parent, b, "-o", tmp_path / "2.npz")
    cli("train", "-", b, "-o", tmp_path / "3.npz", input=a.read_bytes())
    assert len({(tmp_path / f"{n}.npz").read_bytes() for n in "123"}) == 1
    assert tmp_path.name.encode() not in (tmp_path / "1.npz").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.wav silent.wav", 1, "silent.wav: is silent"),
        ("offset.wav", 1, "offset.wav: is silent"),
        ("a.wav missing.wav", 1, "missing.wav"),
        ("a.wav --start 9", 1, "a.wav: lasts 4.000 s"),
        ("a.wav --start 1 --end 1.01", 1, "a.wav: holds 0.010 s"),
        ("a.wav --start 2 --end 1", 2, "must come after"),
        ("a.wav --start soon", 2, "not a time"),
        ("a.wav --end nan", 2, "not a time"),
        ("a.wav silent.wav --end 1", 2, "single file"),
        ("a.wav --start 1 --start 2 --end 3", 2, "both its --start and its --end"),
        ("a.wav --rank 5", 2, "--method factorize"),
        ("a.wav --cost kl", 2, "--method factorize"),
        ("a.wav --model nmf", 2, "--method factorize"),
        ("a.wav --method factorize --model kameoka --cost kl", 2, "always Euclidean"),
        ("a.wav --window 32 --window 64", 2, "--window was given 2 times"),
        ("a.wav --talker anna", 2, "goes with --labels"),
        ("a.wav --labels a.txt --end 1", 2, "use one of them"),
        ("a.wav -o b.wav", 2, "end its name in .npz"),
    ],
)
def test_refusals_keep_the_old_output(
    cli, write_audio, voice, tmp_path, monkeypatch, arguments, status, message
):
    monkeypatch.chdir(tmp_path)
    for name, samples in {"a.wav": voice, "silent.wav": 0 * voice, "offset.wav": 0 * voice + 0.1}.items():
        write_audio(name, samples)
    (tmp_path / "old.npz").write_text("old")
    result = cli("train", *([] if "-o " in arguments else ["-o", "old.npz"]), *arguments.split())
    assert result.exit_code == status
    assert message in result.stderr
    assert (tmp_path / "old.npz").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 4


def test_inspect_describes_and_draws(cli, voice, tmp_path):
    path, picture = tmp_path / "carlo.npz", tmp_path / "bases.png"
    cmfsep.train(voice, RATE).save(path)
    assert "whoever has this file can listen" in cli("inspect", path).stdout
    cmfsep.train(voice, RATE, method="factorize", rank=6, model="nmf").save(path)
    facts = json.loads(cli("inspect", path, "--json", "--plot", picture).stdout)
    assert (
        facts.items() >= {"source": "carlo", "bases": 6, "rate": RATE, "size": 1024, "audio": "none"}.items()
    )
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_help_needs_no_numpy_and_the_main_job_no_scipy():
    script = """
import sys
from cmfsep.cli import main
main(["--help"], standalone_mode=False)
assert "numpy" not in sys.modules
import cmfsep.batch.worker, cmfsep.training.learning
assert "scipy" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
