"""A trained source: its limits, and the file that stores it."""
