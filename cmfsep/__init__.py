"""Separate a recording into its sources by non-negative or complex matrix factorisation.

Audio is an array of shape (samples,) or (samples, channels).
"""

from typing import TYPE_CHECKING

from cmfsep import lazy

if TYPE_CHECKING:
    from cmfsep.bases.stored import Bases
    from cmfsep.debleeding.debleeder import debleed
    from cmfsep.errors import CmfsepError
    from cmfsep.factorization.factorizing import factorize
    from cmfsep.finishing.levelling import level
    from cmfsep.labels.files import read_labels
    from cmfsep.live.separator import Live
    from cmfsep.mixing.arrays import mix, mix_conversation
    from cmfsep.scoring.arrays import evaluate, ideal_stems
    from cmfsep.scoring.diarisation import diarisation_error
    from cmfsep.separation.separator import Separator, separate
    from cmfsep.settings import Settings
    from cmfsep.training.learning import train
    from cmfsep.transcription.transcriber import transcribe
    from cmfsep.turns import Turn

__all__ = [
    "Bases",
    "CmfsepError",
    "Live",
    "Separator",
    "Settings",
    "Turn",
    "debleed",
    "diarisation_error",
    "evaluate",
    "factorize",
    "ideal_stems",
    "level",
    "mix",
    "mix_conversation",
    "read_labels",
    "separate",
    "train",
    "transcribe",
]

_MODULES = {
    "Bases": "bases.stored",
    "CmfsepError": "errors",
    "Live": "live.separator",
    "Separator": "separation.separator",
    "Settings": "settings",
    "Turn": "turns",
    "diarisation_error": "scoring.diarisation",
    "debleed": "debleeding.debleeder",
    "evaluate": "scoring.arrays",
    "factorize": "factorization.factorizing",
    "ideal_stems": "scoring.arrays",
    "level": "finishing.levelling",
    "mix": "mixing.arrays",
    "mix_conversation": "mixing.arrays",
    "read_labels": "labels.files",
    "separate": "separation.separator",
    "train": "training.learning",
    "transcribe": "transcription.transcriber",
}
__getattr__ = lazy.exports(__name__, _MODULES)


def __dir__() -> list[str]:
    return __all__
