"""A phase for each source: learned from its waveforms, or free as in Kameoka's model."""
