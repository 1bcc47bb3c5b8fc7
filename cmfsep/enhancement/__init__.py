"""Speech enhancement. `denoiser` is the way in."""
