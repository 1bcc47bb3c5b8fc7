"""The docs' examples run as they are written.

Each page's `sh` and `python` blocks run in order, in a fresh folder that holds sample_data/. A block that
cannot run there, such as an install or one on a user's own files, is fenced `shell` instead.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Each block's language, the line that it starts on, and its code."""
    text = page.read_text("utf-8")
    blocks = re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [(b[1], text.count("\n", 0, b.start(2)), b[2]) for b in blocks if b[1] in ("sh", "python")]


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.skipif(not shutil.which("bash"), reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, sample_data, tmp_path, monkeypatch):
    shutil.copytree(sample_data, tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    names = {"__name__": "__main__"}
    for language, line, code in examples(page):
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), names)
            continue
        shell = ["bash", "-e", "-o", "pipefail", "-c", code]
        result = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert result.returncode == 0, f"{page.name}, line {line}: {result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
