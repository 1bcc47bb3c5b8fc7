"""The words of a transcript, and how languages speak numbers. Scoring and the recogniser share these."""
