"""cmfsep factorize."""

import inspect
import io
import pickle
import zipfile

import numpy as np
import pytest
import soundfile

from cmfsep import factorize
from cmfsep.cli.factorize import factorize as command

MATRIX = np.random.default_rng(0).standard_normal((6, 80)).view(complex)
TONES = 0.2 * np.sin(2 * np.pi * np.arange(8000)[:, None] / 16000 * [441, 1764])
ARRAY = TONES @ [[1, 0.8, 0.6, 0.4], [0.2, 0.3, 0.4, 0.5]]
ACMF = ["--model", "acmf", "--rank", 1]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<c16", "fortran_order": False, "shape": shape})
    return file.getvalue() + bytes(64)


@pytest.fixture
def matrix(tmp_path):
    np.save(tmp_path / "y.npy", np.asfortranarray(MATRIX))
    return tmp_path / "y.npy"


@pytest.mark.parametrize("model", ["cmf", "acmf", "rcmf"])
def test_stores_the_factors_and_prints_their_fit(cli, matrix, tmp_path, model):
    result = cli("factorize", matrix, "--model", model, "--rank", 2, "-o", tmp_path / "factors")
    assert (result.exit_code, result.stderr) == (0, "")
    with np.load(tmp_path / "factors") as stored:
        assert set(stored) == {"A", "X", "costs"} | ({"B"} if model == "acmf" else set())
        estimate = stored["A"] @ stored["X"] + (stored["B"] @ stored["X"].conj() if model == "acmf" else 0)
    fit = 1 - (np.linalg.norm(MATRIX - estimate) / np.linalg.norm(MATRIX)) ** 2
    assert f"{fit:.2%} of the energy" in result.stdout
    assert f"{model} {fit:.2%}" in result.stdout
    assert "noncircularity" in result.stdout
    assert result.stdout.endswith(f"{tmp_path / 'factors'}\n")


@pytest.mark.parametrize("folder", [None, "stems"])
def test_audio_gives_sources(cli, write_audio, tmp_path, folder):
    options = ["--sources", tmp_path / folder] if folder else []
    result = cli("factorize", write_audio("in.wav", ARRAY), *ACMF, "-o", tmp_path / "f.npz", *options)
    for number, expected in [(1, TONES[:, 0]), (2, 0.5 * TONES[:, 1])]:
        path = tmp_path / (folder or "") / f"f-source-{number}.wav"
        audio, rate = soundfile.read(path)
        assert rate == 16000
        assert str(path) in result.stdout
        np.testing.assert_allclose(audio, expected, atol=1e-3)


def test_a_rerun_from_a_pipe_gives_the_same_bytes(cli, matrix, write_audio, tmp_path):
    for data in (matrix, write_audio("in.wav", ARRAY)):
        options = [*ACMF, "--start", "random", "-o"]
        cli("factorize", data, *options, tmp_path / "a" / "f.npz")
        cli("factorize", "-", *options, tmp_path / "b" / "f.npz", input=data.read_bytes())
        a, b = ({path.name: path.read_bytes() for path in (tmp_path / run).iterdir()} for run in "ab")
        assert a == b
    with zipfile.ZipFile(tmp_path / "a" / "f.npz") as archive:
        assert {entry.date_time[0] for entry in archive.infolist()} == {1980}


BAD_FILES = {
    "is empty": b"",
    "not in NumPy's format": pickle.dumps(MATRIX),
    "zip archive": b"PK\3\4",
    "Python objects": npy(np.array([[{}]])),
    "cut short": npy(MATRIX)[:-8],
    "is cut": header((10**6, 10**6)),
    "short": header((2**62, 2**62)),
    "damaged": npy(MATRIX).replace(b"}", b"("),
    "damaged or": header((-1, 2)),
    "shape (0, 4)": npy(np.ones((0, 4))),
    "shape ()": npy(1.0),
    "shape (2, 2, 2)": npy(np.ones((2, 2, 2))),
    "real or complex numbers": npy(np.zeros((2, 2), "f4,f4")),
    "NaN": npy([[1, np.nan]]),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_gets_one_line(cli, tmp_path, message):
    path = tmp_path / "bad.npy"
    path.write_bytes(BAD_FILES[message])
    result = cli("factorize", path, *ACMF, "-o", tmp_path / "f.npz")
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert message in line.split(f"{path}: ")[1]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("channels", "rank", "message"), [(1, 1, "odd"), (3, 1, "odd"), (4, 3, "at most 2")])
def test_unsuitable_audio(cli, write_audio, tmp_path, channels, rank, message):
    path = write_audio("in.wav", ARRAY[:, :channels])
    result = cli("factorize", path, "--model", "cmf", "--rank", rank, "-o", tmp_path / "f.npz")
    assert result.exit_code == 1
    assert message in result.stderr.split(f"{path}: ")[1]


def test_an_error_in_a_pipe_names_standard_input(cli, tmp_path):
    result = cli("factorize", "-", *ACMF, "-o", tmp_path / "f.npz", input=npy(MATRIX)[:-8])
    assert "cmfsep: standard input: is cut short" in result.stderr


def test_never_replaces_its_input(cli, matrix, write_audio, tmp_path):
    for data, output in [(matrix, matrix), (write_audio("f-source-2.wav", ARRAY), tmp_path / "f.npz")]:
        before = data.read_bytes()
        result = cli("factorize", data, *ACMF, "-o", output)
        assert result.exit_code == 1
        assert "would replace the input" in result.stderr
        assert data.read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [["--nonnegative"], ["--basis-sparsity", 0], ["--sources", "stems"], ["--seed", 0], ["--stream", 1]],
)
def test_an_option_that_does_not_apply_is_a_usage_error(cli, matrix, tmp_path, options):
    result = cli("factorize", matrix, *ACMF, "-o", tmp_path / "f.npz", *options)
    assert result.exit_code == 2
    assert f"{options[0]} needs" in result.stderr


@pytest.fixture
def rcmf(cli, matrix, tmp_path):
    """rcmf(*options) factorises the matrix, and returns the stored arrays."""

    def run(*options):
        result = cli("factorize", matrix, "--model=rcmf", "--rank=2", "-o", tmp_path / "f.npz", *options)
        assert result.exit_code == 0, result.stderr
        with np.load(tmp_path / "f.npz") as stored:
            return dict(stored)

    return run


def test_each_constraint_shapes_its_factor(rcmf):
    free = rcmf()
    assert free["X"].min() < 0 and free["X"].all() and free["A"].all()
    assert rcmf("--nonnegative")["X"].min() == 0
    assert np.mean(rcmf("--weight-sparsity=0.3")["X"] == 0) > 0.3
    assert np.mean(rcmf("--basis-sparsity=0.3")["A"] == 0) > 0.3


def test_a_random_start_follows_its_seed_and_stops_by_the_tolerance(rcmf):
    assert len(rcmf()["costs"]) == 1
    costs = rcmf("--start=random", "--seed=4")["costs"]
    np.testing.assert_allclose(costs, factorize(MATRIX, model="rcmf", rank=2, start="random", seed=4).costs)
    rough = rcmf("--start=random", "--seed=4", "--tolerance=0.01")["costs"]
    assert len(rough) < len(costs) and rough[-2] - rough[-1] <= 0.01 * rough[-1]


def test_says_when_the_iterations_ran_out(cli, matrix, tmp_path):
    result = cli("factorize", matrix, *ACMF, "-o", tmp_path / "f.npz", "--start=random", "--max-iterations=2")
    assert "iterations      2\n" in result.stdout
    assert "raise --max-iterations" in result.stderr


def test_defaults_are_the_librarys():
    given = command.make_context("factorize", ["y.npy", "-o", "f.npz", "--model=cmf", "--rank=1"]).params
    for name, parameter in inspect.signature(factorize).parameters.items():
        if name not in ("data", "model", "rank", "audio", "progress"):
            assert given[name] == parameter.default


def test_what_the_reader_noticed_is_passed_on_here_and_by_mix(cli, write_audio, tmp_path):
    path = write_audio("in.wav", ARRAY, subtype="PCM_16")
    whole = path.read_bytes()
    path.write_bytes(
        whole[:4] + (836).to_bytes(4, "little") + whole[8:40] + (800).to_bytes(4, "little") + whole[44:]
    )
    piped = cli("factorize", "-", *ACMF, "-o", tmp_path / "f.npz", input=path.read_bytes())
    assert piped.stderr.startswith("cmfsep: standard input: its header was never finished")
    assert "in.wav: its header was never" in cli("mix", path, path, "-o", tmp_path / "mix.wav").stderr
