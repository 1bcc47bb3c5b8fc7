"""Bring recordings to one rate and one number of channels, so that they can be mixed."""

from collections.abc import Sequence

from cmfsep.audio.recording import BlockReader, Recording
from cmfsep.audio.resampling import resample_blocks
from cmfsep.errors import CmfsepError


def length_at(recording: Recording, rate: int) -> int:
    return max(1, round(recording.length * rate / recording.rate))


def common_channels(recordings: Sequence[Recording]) -> int:
    """The most channels that any has. A mono recording goes to all of them; other mismatches are refused."""
    widest = max(recordings, key=lambda recording: recording.channels)
    for recording in recordings:
        if recording.channels not in (1, widest.channels):
            raise CmfsepError(
                f"{recording.name}: has {recording.channels} channels; "
                f"expected 1, or {widest.channels} as {widest.name} has"
            )
    return widest.channels


def read_at(recording: Recording, rate: int) -> BlockReader:
    blocks = resample_blocks(recording.blocks(), recording.channels, recording.rate, rate)
    return BlockReader(blocks, recording.channels)
