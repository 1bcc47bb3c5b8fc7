"""Audio files, read and written in blocks. A file is read whole or refused."""

from cmfsep.audio.reading import open_audio, read_audio
from cmfsep.audio.writing import AudioWriter

__all__ = ["AudioWriter", "open_audio", "read_audio"]
