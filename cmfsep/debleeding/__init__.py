"""From a track for each talker to the same tracks without the other talkers."""
