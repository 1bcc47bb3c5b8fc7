import sys

import pytest

from cmfsep import CmfsepError
from cmfsep.audio import read_audio
from cmfsep.factorization.reading import open_matrix
from cmfsep.system.text import read_lines


def read_matrix(path):
    with open_matrix(path, None, print) as contents:
        return contents


@pytest.mark.parametrize("read", [read_audio, read_lines, read_matrix])
def test_a_closed_standard_input_is_named(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(CmfsepError, match="standard input: is closed"):
        read("-")
