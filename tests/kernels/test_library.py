"""What stands between Python and C: the checks on arrays, and the choice of instruction set."""

import platform
import sys
from inspect import signature
from pathlib import Path

import numpy as np
import pytest

import cmfsep
from cmfsep.kernels import library, network
from cmfsep.kernels.bleed import TAPS, cancel_bleed, gate_bleed, keep_voice
from cmfsep.kernels.fourier import synthesise
from cmfsep.kernels.markov import forward_backward
from cmfsep.kernels.phase import align, project
from cmfsep.kernels.position import place, sides
from cmfsep.kernels.shortlist import shortlist
from cmfsep.kernels.turns import pooled_turns
from cmfsep.kernels.weights import combine, refine
from cmfsep.system.threads import Threads


def convolve(x, weights, scales, biases, **how):
    return network.convolve(x, network.Parameters(weights, scales, biases, BINS), **how)


# Sizes that fill no register, so that every loop has a remainder.
FRAMES, ROWS, BINS, PLACES = 19, 43, 37, 12
KERNELS = [shortlist, refine, combine, align, project, forward_backward, convolve, synthesise]
KERNELS += [cancel_bleed, keep_voice, gate_bleed, sides, place, pooled_turns]


def arguments(kernel):
    """Good ones, the same at each call."""
    random = np.random.default_rng(0)

    def positive(*shape):
        return random.uniform(0.1, 1, shape).astype(np.float32)

    def signed(*shape):
        return random.standard_normal(shape, np.float32)

    def spectrum(*shape):
        return signed(*shape) + 1j * signed(*shape)

    def rows(*shape):
        return random.integers(ROWS, size=shape, dtype=np.int32)

    target, bases = positive(FRAMES, BINS), positive(ROWS, BINS)
    lists = {"chosen": rows(FRAMES, PLACES), "weights": positive(FRAMES, PLACES), "bases": bases}
    turns = np.outer(np.arange(BINS), np.arange(library.LANES)).astype(np.float32) / 40
    room = {"spectra": spectrum(2, FRAMES, BINS), "parts": spectrum(3, FRAMES, BINS), "bins": range(BINS)}
    left = {"rest": spectrum(FRAMES, BINS), "missed": positive(FRAMES, BINS)}
    return {
        shortlist: {
            "target": target / target.sum(axis=1, keepdims=True),
            "bases": bases / bases.sum(axis=1, keepdims=True),
            "spans": np.array([[0, 20], [20, ROWS]], np.int32),
            "places": np.array([0, 5, PLACES], np.int32),
            "steps": 3,
            "neglect": 0.1,
        },
        refine: dict(
            lists, target=target, costs=positive(FRAMES, PLACES), steps=3, euclidean=False, neglect=1e-4
        ),
        combine: dict(lists, groups=[slice(0, 5), slice(5, PLACES)]),
        align: {
            "targets": signed(FRAMES, 2, BINS),
            "emphases": positive(FRAMES, BINS),
            "rows": rows(FRAMES, PLACES),
            "atoms": signed(ROWS, 2, BINS),
            "cosines": np.cos(turns),
            "sines": np.sin(turns),
        },
        project: {
            "mixture": signed(FRAMES, 2, BINS),
            "whitening": positive(FRAMES, BINS),
            "rows": rows(FRAMES, 2, PLACES),
            "delays": rows(FRAMES, 2, PLACES),
            "variances": positive(FRAMES, 2, PLACES),
            "atoms": signed(ROWS, 2, BINS),
            "ramps": signed(ROWS, 2, BINS),
            "solves": 2,
            "focus": 0.5,
        },
        forward_backward: {"likelihoods": positive(FRAMES, BINS), "transitions": positive(BINS, BINS)},
        cancel_bleed: {
            "voice": spectrum(FRAMES, BINS),
            "level": positive(BINS),
            "target": spectrum(FRAMES, BINS),
            "noise": positive(FRAMES, BINS),
            "doubt": positive(FRAMES, BINS),
            "block": 5,
            "keep": positive(4),
            "always": 0.1,
            "ridge": positive(TAPS),
            "lead": 1,
        },
        keep_voice: dict(left, speaking=positive(FRAMES), echo=0.5),
        gate_bleed: dict(
            left,
            spectrum=spectrum(FRAMES, 50),
            treble=positive(FRAMES),
            shut=positive(FRAMES),
            tone=positive(50),
            hiss=spectrum(ROWS, 50),
            rows=rows(FRAMES),
        ),
        sides: dict(room, stride=2),
        place: dict(
            room,
            images=spectrum(2, 2, FRAMES, BINS),
            presence=positive(3, FRAMES),
            memory=positive(3, 3, 3),
            steps=2,
            told=positive(2, 3, FRAMES),
            band=16,
            ratios=False,
        ),
        convolve: {
            "x": random.integers(-999, 999, (FRAMES, 3, 38), np.int16),
            "weights": random.integers(-127, 127, (3, 19, 64, 2), np.int16),
            "scales": positive(64) / 128,
            "biases": signed(3, 64),
            "taps": [(0, -1), (0, 0), (0, 1)],
            "stride": 1,
            "rectified": True,
            "added": None,
            "first": 0,
        },
        pooled_turns: {
            "spectrum": spectrum(1 + FRAMES, BINS),
            "expected": spectrum(BINS),
            "starts": [0, 1, 2, 5, 20],
            "silence": positive(FRAMES),
        },
        synthesise: {
            "spectrum": spectrum(FRAMES, BINS),
            "window": positive(84),
            "hop": 21,
            "audio": signed(462),
        },
    }[kernel] | ({"threads": Threads()} if "threads" in signature(kernel).parameters else {})


def arrays(kernel, dtype=None):
    return {
        name: value
        for name, value in arguments(kernel).items()
        if isinstance(value, np.ndarray) and dtype in (None, value.dtype.type)
    }


def assert_refused(kernel, **changed):
    with pytest.raises(ValueError, match="a kernel was given"):
        kernel(**arguments(kernel) | changed)


@pytest.mark.parametrize("kernel", KERNELS)
def test_arrays_of_another_type_or_order_are_refused(kernel):
    for name, array in arrays(kernel).items():
        wider = f"{array.dtype.kind}{2 * array.itemsize}"
        for bad in (array.astype(wider), array.astype(array.dtype.newbyteorder()), array[..., ::-1]):
            assert_refused(kernel, **{name: bad})


@pytest.mark.parametrize("kernel", KERNELS)
def test_arrays_of_another_shape_are_refused(kernel):
    # Sizes that no other argument repeats.
    free = [(shortlist, "target", 0), (combine, "bases", 1), (forward_backward, "likelihoods", 0)]
    free += [(convolve, "x", 0), (convolve, "x", 1), (convolve, "biases", 0), (synthesise, "spectrum", 1)]
    free += [(place, "told", 0), (sides, "parts", 0)]
    for name, array in arrays(kernel).items():
        for axis in range(array.ndim):
            if (kernel, name, axis) not in free:
                assert_refused(kernel, **{name: array.take([0], axis)})


@pytest.mark.parametrize("kernel", [kernel for kernel in KERNELS if arrays(kernel, np.int32)])
@pytest.mark.parametrize("too_low", [False, True])
def test_indices_outside_their_array_are_refused(kernel, too_low):
    for name, array in arrays(kernel, np.int32).items():
        array.flat[-1] = -1 if too_low else ROWS + (kernel is shortlist)  # a span ends after its last row
        assert_refused(kernel, **{name: array})


def test_atoms_must_come_in_whole_batches():
    assert_refused(align, rows=np.zeros((FRAMES, PLACES - 1), np.int32))


def test_spans_and_places_must_rise():
    assert_refused(shortlist, spans=np.array([[20, 0], [20, ROWS]], np.int32))
    assert_refused(shortlist, spans=np.array([[0, 30], [20, ROWS]], np.int32))
    assert_refused(shortlist, places=np.array([1, 5, PLACES], np.int32))
    assert_refused(shortlist, places=np.array([0, PLACES, 5], np.int32))


@pytest.fixture(params=library.INSTRUCTION_SETS[1:])
def both_ways(request, monkeypatch):
    """both_ways(function) is its result with the baseline instructions, and with a wider set."""

    def results(function):
        for instructions in ("baseline", request.param):
            monkeypatch.setattr(library, "_LIBRARY", library.load(instructions))
            yield function()

    return results


@pytest.mark.parametrize("kernel", KERNELS)
def test_instruction_sets_agree_on_each_kernel(kernel, both_ways):
    def run():
        given = arguments(kernel)
        found = kernel(**given)
        return [given[name] for name in arrays(kernel)] if found is None else found

    for narrow, wide in zip(*both_ways(run), strict=True):
        assert narrow.any()
        np.testing.assert_allclose(wide, narrow, atol=1e-4 * np.abs(narrow).max())


def test_instruction_sets_agree_on_a_separation(both_ways, two_voices, brief_voices):
    narrow, wide = both_ways(lambda: cmfsep.separate(two_voices, 16000, brief_voices)["carlo"])
    assert np.linalg.norm(wide - narrow) < 0.03 * np.linalg.norm(narrow)


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="asks Linux about x86")
def test_the_widest_set_that_the_system_reports_is_used():
    flags = set(Path("/proc/cpuinfo").read_text(encoding="utf-8").split())
    widest = "avx512" if "avx512vl" in flags else "avx2" if {"avx2", "fma", "bmi2"} <= flags else "baseline"
    assert Path(library._LIBRARY._name).stem == widest


def test_loading_the_kernels_leaves_denormals_alone():
    for instructions in library.INSTRUCTION_SETS:
        library.load(instructions)
    assert (np.array([2], np.int32).view(np.float32) / 2).view(np.int32) == 1
