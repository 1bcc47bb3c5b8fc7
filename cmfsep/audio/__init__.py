"""Audio files, read and written in blocks. A file is read whole or refused."""

from typing import TYPE_CHECKING

from cmfsep import lazy

if TYPE_CHECKING:
    from cmfsep.audio.reading import open_audio, read_audio
    from cmfsep.audio.writing import AudioWriter, check_writable

__all__ = ["AudioWriter", "check_writable", "open_audio", "read_audio"]
__getattr__ = lazy.exports(
    __name__,
    {"AudioWriter": "writing", "check_writable": "writing", "open_audio": "reading", "read_audio": "reading"},
)
