"""Signal processing that every part shares: one STFT, pitch tracker, noise floor, level and downmix."""
