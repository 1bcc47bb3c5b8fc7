"""Seeded stand-ins for what the corpus lacks: rooms, lines, ways of speaking, noises and conversations."""
