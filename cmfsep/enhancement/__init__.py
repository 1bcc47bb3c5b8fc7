"""Voices against their background: the steady floor, the sounds that nobody trained, and the channel."""
