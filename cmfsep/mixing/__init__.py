"""Mixtures whose truth is known: sources at once or in conversation, dry or in a room."""
