"""Separating as the audio comes: a file's plan and engines, run a frame at a time."""
