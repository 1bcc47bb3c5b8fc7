"""Putting a new sound back into the video that a recording came from."""
