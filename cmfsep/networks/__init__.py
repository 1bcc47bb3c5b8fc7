"""The small fitted networks: how each is wired, and the one kernel that runs them all."""
