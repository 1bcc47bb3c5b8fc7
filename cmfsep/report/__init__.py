"""One web page of scores, with its pictures and audio inside it."""

from cmfsep.report.examples import audio_files
from cmfsep.report.page import render

__all__ = ["audio_files", "render"]
