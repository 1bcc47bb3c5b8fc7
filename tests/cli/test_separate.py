"""`cmfsep separate` on one mixture: its options and the conventions of the command line."""

import os
import pty
import shlex
import subprocess
import sys
import termios
import time
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import stft
from separating import CMFSEP, contents, started
from signals import RATE, gain, si_sdr

from cmfsep.audio import read_audio


@pytest.fixture
def mixture(write_audio, two_voices):
    return write_audio("both.wav", two_voices)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def read(folder):
    return {path.stem: read_audio(path)[0] for path in folder.iterdir()}


def test_stems_are_float_wav_and_listed_on_stdout(cli, mixture, quick_bases, out):
    result = cli("separate", mixture, *quick_bases, "-o", out)
    stems = [str(out / "both" / name) for name in ("allison.wav", "carlo.wav")]
    assert (result.exit_code, result.stdout.splitlines(), result.stderr) == (0, stems, "")
    assert {(info.format, info.subtype) for info in map(soundfile.info, stems)} == {("WAV", "FLOAT")}
    assert cli("separate", mixture, *quick_bases, "-o", out, "-q").output == ""


@settings(max_examples=15)
@given(
    length=st.integers(1, 9000),
    rate=st.sampled_from([8000, 11025, 16000, 44100, 96000]),
    channels=st.integers(1, 6),
    level=st.sampled_from([0, 1e-9, 1, 1e6]),
)
def test_stems_keep_the_shape_and_sum_to_the_mixture(
    cli, quick_bases, tmp_path_factory, length, rate, channels, level
):
    folder = tmp_path_factory.mktemp("any")
    audio = level * np.random.default_rng(length).normal(size=(length, channels))
    soundfile.write(folder / "a.wav", audio, rate, "FLOAT")
    assert cli("separate", folder / "a.wav", *quick_bases, "-o", folder).exit_code == 0
    (a, rate_a), (b, rate_b) = map(read_audio, (folder / "a").iterdir())
    assert a.shape == b.shape == audio.shape and rate_a == rate_b == rate
    assert np.abs(a + b - audio).max() <= 1e-4 * np.abs(audio).max()


def test_a_rerun_replaces_the_stems_with_the_same_bytes(cli, mixture, quick_bases, out):
    cli("separate", mixture, *quick_bases, "-o", out)
    first = contents(out)
    (out / "both" / "carlo.wav").write_text("old")
    time.sleep(1.1)  # for a timestamp, were there one, to change
    assert cli("separate", mixture, *quick_bases, "-o", out).exit_code == 0
    assert contents(out) == first


def test_a_dash_reads_standard_input(cli, mixture, quick_bases, out):
    cli("separate", mixture, *quick_bases, "-o", out)
    command = [*CMFSEP, "separate", "-", *quick_bases, "-o", out]
    subprocess.run(command, input=mixture.read_bytes(), check=True, capture_output=True)
    assert contents(out / "stdin") == contents(out / "both")


@pytest.mark.parametrize(
    ("options", "stems"),
    [
        (lambda bases: bases[:4], {"allison", "other"}),
        (lambda bases: [*bases, "--other"], {"allison", "carlo", "other"}),
        (lambda bases: ["--no-train", "--rank", 3], {"component-1", "component-2", "component-3"}),
    ],
    ids=["one-known", "other", "no-train"],
)
def test_each_way_of_asking_gives_its_stems(options, stems, cli, mixture, quick_bases, two_voices, out):
    assert cli("separate", mixture, *options(quick_bases), "-o", out).exit_code == 0
    found = read(out / "both")
    assert found.keys() == stems
    np.testing.assert_allclose(sum(found.values())[:, 0], two_voices, atol=1e-5)


@pytest.fixture(scope="module")
def overlap(speech):
    """Three seconds of each voice, which are spoken at once."""
    return {name: speech(name, "test-3")[: 3 * RATE] / 2 for name in ("allison", "carlo")}


@pytest.fixture(scope="module")
def stems_with(cli, voices, overlap, tmp_path_factory):
    """stems_with("--model nmf") is the overlap's stems, from well-trained bases and these options."""
    folder = tmp_path_factory.mktemp("options")
    soundfile.write(folder / "both.wav", sum(overlap.values()), RATE, "FLOAT")
    words = ["separate", folder / "both.wav", "-o", folder]
    for name, bases in voices.items():
        bases.save(folder / f"{name}.npz")
        words += ["-b", folder / f"{name}.npz"]

    @cache
    def run(options="", effort="fast"):
        assert cli(*words, "--effort", effort, *options.split()).exit_code == 0
        return {name: stem[:, 0] for name, stem in read(folder / "both").items()}

    return run


def test_more_effort_separates_better(stems_with, overlap):
    assert gain(stems_with(effort="best"), overlap) > gain(stems_with(), overlap) + 2


def test_the_correction_is_what_no_correction_loses(stems_with, overlap):
    assert gain(stems_with("--no-correction"), overlap) < gain(stems_with(), overlap) - 1


def test_nmf_keeps_the_mixtures_phase(stems_with, overlap):
    def out_of_phase(stem):
        """The share of its power that is at right angles to the mixture."""
        own, mixture = (stft(x, nperseg=1024, noverlap=768)[2] for x in (stem, sum(overlap.values())))
        return np.average(np.sin(np.angle(own) - np.angle(mixture)) ** 2, weights=np.abs(own) ** 2)

    assert out_of_phase(stems_with("--model nmf")["allison"]) < out_of_phase(stems_with()["allison"]) / 2


def test_the_models_own_stems_sum_to_the_mixture_only_roughly(stems_with, overlap):
    mixture = sum(overlap.values())
    assert si_sdr(sum(stems_with().values()), mixture) > 80
    assert 5 < si_sdr(sum(stems_with("--resynthesis model").values()), mixture) < 30


def test_the_euclidean_cost_leaves_less_squared_error(stems_with, overlap):
    def squared_error(cost):
        stems = stems_with(f"--model nmf --resynthesis model --cost {cost}")
        return np.sum((sum(stems.values()) - sum(overlap.values())) ** 2)

    assert squared_error("euclidean") < 0.8 * squared_error("kl")


def test_turning_down_adds_a_remix_and_leaves_the_stems(cli, mixture, quick_bases, two_voices, out):
    cli("separate", mixture, *quick_bases, "-o", out)
    before = contents(out)
    assert cli("separate", mixture, *quick_bases, "-o", out, "--turn-down", "carlo=20dB").exit_code == 0
    assert before.items() < contents(out).items()
    found = read(out / "both")
    np.testing.assert_allclose(found["remix"], two_voices[:, None] - 0.9 * found["carlo"], atol=1e-5)


@pytest.mark.parametrize(
    ("format", "name", "subtype"), [("pcm16", "carlo.wav", "PCM_16"), ("flac", "carlo.flac", "PCM_24")]
)
def test_integer_formats_are_written_unless_they_clip(
    format, name, subtype, cli, write_audio, two_voices, quick_bases, out
):
    paths = [write_audio("soft.wav", two_voices), write_audio("loud.wav", 30 * two_voices)]
    result = cli("separate", *paths, *quick_bases, "-o", out, "--format", format)
    assert soundfile.info(out / "soft" / name).subtype == subtype
    assert result.exit_code == 1 and "would clip" in result.stderr and not (out / "loud").exists()


def test_plot_is_written_beside_the_stems(cli, mixture, quick_bases, out):
    pytest.importorskip("matplotlib")
    assert cli("separate", mixture, *quick_bases, "-o", out, "--plot").exit_code == 0
    assert (out / "both" / "spectrograms.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("option", "module", "extra"),
    [("--plot", "matplotlib", "plot"), ("--scheduler=x", "distributed", "cluster")],
)
def test_a_missing_extra_is_named_before_any_work(
    option, module, extra, cli, mixture, quick_bases, out, monkeypatch
):
    monkeypatch.setitem(sys.modules, module, None)
    result = cli("separate", mixture, *quick_bases, "-o", out, option)
    assert result.exit_code == 1 and f'".[{extra}]"' in result.stderr and not out.exists()


@pytest.mark.parametrize(
    "words",
    [
        "-b a.npz",
        "m.wav -b a.npz --no-train",
        "m.wav -b a.npz --rank 4",
        "m.wav --no-train --rank 1",
        "m.wav -b a.npz --turn-down b=6",
        "m.wav -b a.npz --turn-down a=-6",
        "m.wav -b a.npz --turn-down a=nan",
        "m.wav -b a.npz --turn-down a=6 --turn-down a=3",
        "m.wav -b a.npz --jobs 2 --scheduler x",
        "m.wav - -b a.npz --jobs 2",
        "- --list - -b a.npz",
        "'' -b a.npz",
        "m.wav -b a.npz -o -",
        "m.wav -b -",
        "m.wav -b ../x=a.npz",
        "m.wav -b a.npz --effort fast --effort best",
        "m.wav -b a.npz -j2 --jobs=2",
        "m.wav -b a.npz --jobs 1 --scheduler x",
        "m.wav -b a.npz --model kameoka --cost kl",
        "m.wav -b a.npz --sparsity nan",
        "m.wav -b a.npz --start 2 --end 1",
        "m.wav -b a.npz --template {mixture}",
        "m.wav -b a.npz --other-name ../x",
        "m.wav -b a.npz --no-adapt --turns",
        "m.wav --talkers 2 --other-name noise",
        "m.wav --talkers 2 --no-adapt",
        "m.wav --talkers 2 --no-train",
        "m.wav --no-train --literal",
    ],
)
def test_bad_usage_exits_2(words, cli, out):
    result = cli("separate", *([] if "-o " in words else ["-o", out]), *shlex.split(words))
    assert (result.exit_code, result.stdout) == (2, "") and "Usage:" in result.stderr


@pytest.mark.parametrize("keep", [None, 0, 30, 5000], ids=["missing", "empty", "header", "cut"])
def test_bad_data_exits_1_with_one_line(keep, cli, mixture, quick_bases, out):
    bad = mixture.with_name("bad.wav")
    if keep is not None:
        bad.write_bytes(mixture.read_bytes()[:keep])
    result = cli("separate", bad, *quick_bases, "-o", out)
    assert (result.exit_code, result.stdout) == (1, "") and not out.exists()
    assert result.stderr.startswith(f"cmfsep: {bad}: ") and result.stderr.count("\n") == 1


def test_two_bases_of_one_name_are_refused(cli, mixture, out):
    result = cli("separate", mixture, "-b", "a/voice.npz", "-b", "b/voice.npz", "-o", out)
    assert result.exit_code == 1 and "both stems would be named voice" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems want names in UTF-8")
def test_a_name_that_is_not_utf8_is_printed_as_it_is(cli, mixture, quick_bases, out):
    odd = mixture.rename(mixture.with_name(os.fsdecode(b"caf\xe9.wav")))
    result = cli("separate", odd, *quick_bases, "-o", out)
    assert result.exit_code == 0 and result.stdout_bytes.startswith(
        os.fsencode(out) + b"/caf\xe9/allison.wav\n"
    )


@pytest.mark.parametrize(("options", "shown"), [([], True), (["-q"], False)])
def test_a_terminal_gets_a_progress_bar(options, shown, mixture, quick_bases, out):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    text = b""
    with started(*CMFSEP, "separate", mixture, *quick_bases, "-o", out, *options, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):  # how a terminal tells that its last writer has left
            while chunk := os.read(screen, 4096):
                text += chunk
        assert process.wait() == 0
    os.close(screen)
    assert (b"Separating" in text) == shown


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "cmfsep", *arguments]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_start_up_imports_only_what_is_used(mixture, quick_bases, out):
    assert "numpy" not in imported_by("--help")
    modules = imported_by("separate", mixture, *quick_bases, "-o", out)
    assert "numpy" in modules and not modules & {"scipy", "tqdm", "multiprocessing", "matplotlib"}
