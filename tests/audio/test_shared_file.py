"""The bytes of an input, as the decoding libraries are given them."""

import io

import pytest

from cmfsep.audio.shared_file import SharedFile, View


def test_a_file_that_is_closed_under_a_library_raises_after_its_callback_and_not_in_it():
    file = io.BytesIO(b"audio")
    view = View(SharedFile(file), 0, 5)
    file.close()
    assert view.read(5) == b""
    with pytest.raises(OSError, match="closed"):
        view.check()
