"""One web page of scores, with its pictures and audio inside it."""

from cmfsep.scoring.report.examples import choose, named_files
from cmfsep.scoring.report.page import render

__all__ = ["choose", "named_files", "render"]
