"""Learning a source from clean audio: `selection` chooses the audio, and `learning` makes bases of it."""
