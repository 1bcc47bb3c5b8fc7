"""The .npz file."""

import io
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from signals import RATE, gain, noise

import cmfsep
from cmfsep import Bases, CmfsepError


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("bases") / "hiss.npz"
    cmfsep.train(noise(1100), RATE).save(path)
    return path


def refusal(path):
    with pytest.raises(CmfsepError) as caught:
        Bases.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("options", [{}, {"method": "factorize", "rank": 3}])
def test_a_round_trip_keeps_everything_and_needs_no_pickle(tmp_path, options):
    bases = cmfsep.train(noise(RATE), RATE, **options)
    bases.save(tmp_path / "a.npz")
    np.testing.assert_equal(asdict(Bases.load(tmp_path / "a.npz")), asdict(bases))
    with np.load(tmp_path / "a.npz", allow_pickle=False) as file:
        header = {"format": "cmfsep-bases", "version": 1, "size": 1024, "hop": 256}
        np.testing.assert_equal(dict(file), header | asdict(bases))


@pytest.mark.parametrize("value", [None, -3, "", "a\0b", b"a", np.zeros((2, 2, 2, 2))], ids=repr)
def test_any_bad_argument_raises_our_error(value, saved):
    bases = Bases.load(saved)
    changes = [lambda value, name=name: replace(bases, **{name: value}) for name in asdict(bases)]
    for call in (Bases.load, bases.save, bases.write, bases.overview, *changes):
        with pytest.raises(CmfsepError):
            call(value)


def test_a_minute_takes_under_4_mb(voices, tmp_path):
    voices["carlo"].save(tmp_path / "a.npz")
    assert (tmp_path / "a.npz").stat().st_size < 4e6


def test_stored_files_of_version_1_still_separate():
    """These two files must never be regenerated: they stand for the ones that users keep."""
    bases = {
        name: Bases.load(Path(__file__).with_name("version-1") / f"{name}.npz") for name in ("low", "high")
    }
    assert [source.method for source in bases.values()] == ["copy", "factorize"]
    truth = {"low": noise(RATE, 100, 900), "high": noise(RATE, 2000, 3500)}
    assert gain(cmfsep.separate(sum(truth.values()), RATE, bases), truth) > 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade cmfsep"),
        ({"version": "one"}, "no format version"),
        ({"format": "weights"}, "other data than bases"),
        ({"rate": 0}, "impossible rate"),
        ({"window": np.nan}, "impossible window"),
        ({"method": "guess"}, "unknown method"),
        ({"method": "factorize"}, "spectra of the wrong shape"),
        ({"audio": np.full(2000, np.nan, np.float32)}, "out of range"),
        ({"audio": np.zeros(2000, np.float32)}, "no audio"),
        ({"audio": np.ones((2000, 2), np.float32)}, "wrong type or shape"),
        ({"audio": np.array([{"code": print}])}, "damaged"),
    ],
)
def test_wrong_contents_are_named(saved, tmp_path, change, message):
    with np.load(saved) as file:
        np.savez(tmp_path / "a.npz", **(dict(file) | change))
    assert message in refusal(tmp_path / "a.npz")


def test_foreign_files_are_refused(cli, tmp_path):
    np.savez(tmp_path / "foreign.npz", weights=np.ones(3))
    np.save(tmp_path / "array.npy", np.ones(3))
    (tmp_path / "empty.npz").touch()
    for path in tmp_path.iterdir():
        result = cli("inspect", path)
        assert (result.exit_code, result.stderr) == (1, f"cmfsep: {refusal(path)}\n")


def test_sizes_are_checked_before_anything_is_allocated(saved, tmp_path, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**13,)})
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "a.npz", "w") as new:
        for name in old.namelist():
            new.writestr(name, header.getvalue() if name == "audio.npy" else old.read(name))
    assert "damaged" in refusal(tmp_path / "a.npz")
    monkeypatch.setattr("cmfsep.bases.stored.MAX_BYTES", 4000)
    assert "an array of over" in refusal(saved)


@given(st.randoms(use_true_random=False), st.booleans())
def test_damage_is_refused_or_harmless(saved, random, cut):
    data, path = bytearray(saved.read_bytes()), saved.with_name("damaged.npz")
    for _ in range(random.randint(1, 4)):
        data[random.randrange(len(data))] = random.randrange(256)
    path.write_bytes(data[: random.randrange(len(data))] if cut else data)
    try:
        found = Bases.load(path)
    except CmfsepError:
        refusal(path)
    else:
        np.testing.assert_equal(asdict(found), asdict(Bases.load(saved)))
