"""Separating as the audio comes: a second driver of the solver and the denoiser, a frame at a time."""
