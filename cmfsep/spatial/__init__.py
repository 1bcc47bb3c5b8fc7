"""Where each source is: what several microphones tell that one cannot."""
