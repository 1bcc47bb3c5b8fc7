"""Arrays and excerpts take what callers really pass, and refuse the rest by name."""

from fractions import Fraction

import numpy as np
import pytest

from cmfsep import CmfsepError
from cmfsep.audio.recording import ArrayRecording, RecordingPart

RAMP = ArrayRecording(np.arange(1000.0), 100, "ramp")


@pytest.mark.parametrize(
    "rate", [16000, 16e3, np.int16(16000), np.float32(16000), np.array(16000), Fraction(16000)]
)
def test_any_whole_number_is_a_rate(rate):
    found = ArrayRecording([0.0], rate, "a").rate
    assert (found, type(found)) == (16000, int)


@pytest.mark.parametrize(
    "rate",
    [None, "16000", True, 0, -1, 0.5, 10**400, np.nan, np.inf, 1j, [16000], np.array([8000, 8000])],
    ids=type,
)
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(CmfsepError, match="a: the sample rate"):
        ArrayRecording([0.0], rate, "a")


@pytest.mark.parametrize(
    "audio",
    [
        *(None, "a.wav", 1.0, [], [[]], [[0.0], [0.0, 1]], [1j], [True], [np.nan], [1e31], {"a": [0.0]}),
        *(np.zeros((2, 2, 2)), np.zeros(9, np.uint8), np.ma.masked_equal([1.0, 2], 2), np.zeros((99, 99))),
    ],
)
def test_a_bad_array_is_refused(audio):
    with pytest.raises(CmfsepError, match=r"^a: "):
        ArrayRecording(audio, 16000, "a")


def test_channels_first_is_named():
    with pytest.raises(CmfsepError, match="transpose"):
        ArrayRecording(np.zeros((2, 999)), 16000, "a")


@pytest.mark.parametrize(
    ("start", "end", "span"), [(None, 1, (0, 100)), (np.float32(2.5), 1e300, (250, 1000))]
)
def test_an_excerpt_is_its_samples(start, end, span):
    np.testing.assert_array_equal(
        np.concatenate(list(RecordingPart(RAMP, start, end).blocks()))[:, 0], np.arange(*span)
    )


@pytest.mark.parametrize(
    ("start", "end"),
    [(-1, 2), (None, -1), (np.nan, 2), (0, np.nan), ("1", 2), (True, 2), (2, 2), (3, 2), (10, None)],
)
def test_a_bad_time_range_is_refused(start, end):
    with pytest.raises(CmfsepError, match=r"start is|end is|holds no audio"):
        RecordingPart(RAMP, start, end)


def test_an_excerpt_needs_a_recording():
    with pytest.raises(CmfsepError, match="ndarray"):
        RecordingPart(np.zeros(9), 0, 1)
