"""The names of stems, which separating writes and scoring reads."""

OTHER = "other"  # This stem, the catch-all, takes whatever the named sources do not explain.
REMIX = "remix"  # This output is the sum of the stems, with some turned down or the talkers levelled.
VOICE = "voice"  # This stem is the speech of a live stream for which no bases were given.
MAX_SOURCES = 100  # A separation has no more sources with bases, or no-train components, than this.
