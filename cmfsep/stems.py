"""The names of stems, which separating writes and scoring reads."""

OTHER = "other"  # takes whatever the named sources do not explain
REMIX = "remix"  # the sum of the stems, with some turned down
MAX_SOURCES = 100
VOICE = "voice"  # the speech of a stream that has no sample
