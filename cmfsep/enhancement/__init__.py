"""Speech enhancement: `decomposition` fits speech and noise, `mask` splits them, `denoiser` does both."""
