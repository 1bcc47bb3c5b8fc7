import numpy as np
import pytest

from cmfsep.audio.recording import ArrayRecording
from cmfsep.progress import no_progress
from cmfsep.separation import segments
from cmfsep.system.threads import Threads


@pytest.mark.parametrize("length", [1, 99, 100, 199, 200, 250, 1234])
@pytest.mark.parametrize("room", [1, 2400, 8000])
def test_segments_join_up_however_little_room_there_is(monkeypatch, length, room):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", room)
    monkeypatch.setattr(segments, "BLOCK_BYTES", 500)
    audio = np.random.default_rng(0).standard_normal((length, 2), np.float32)

    def work(block, first):
        assert np.array_equal(block, audio[first:][: len(block)])
        return np.stack([block, -block])

    blocks = segments.stream_segments(ArrayRecording(audio, 1000, ""), work, 2, 100, Threads(2), no_progress)
    assert np.array_equal(np.concatenate(list(blocks), axis=1), [audio, -audio])
