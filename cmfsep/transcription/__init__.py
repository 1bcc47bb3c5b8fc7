"""Who said what: each talker's turns, heard in their own stem by a speech recogniser."""
