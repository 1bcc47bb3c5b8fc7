"""Imports point one way."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "cmfsep"


@pytest.fixture(scope="module")
def uses():
    """The top-level folders and modules that each one imports."""
    found = defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).with_suffix("").parts[0]
        found[part] |= set(re.findall(r"from cmfsep(?:\.| import )(\w+)", path.read_text("utf-8"))) - {part}
    return found


def test_no_two_parts_need_each_other(uses):
    order = list(TopologicalSorter(uses).static_order())
    assert order.index("core") < order.index("separation") < order.index("batch") < order.index("cli")


def test_each_verb_stands_alone(uses):
    assert "batch" not in uses["scoring"]
    assert "training" not in uses["separation"]
    assert uses["core"] <= {"arrays", "dsp", "kernels", "system"}
