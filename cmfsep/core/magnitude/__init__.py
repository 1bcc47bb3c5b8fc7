"""Each source's magnitudes in a mixture, as sparse weights on its bases."""
