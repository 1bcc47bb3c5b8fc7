"""Separate a recording into its sources by non-negative or complex matrix factorisation.

Audio is an array of shape (samples,) or (samples, channels).
"""

from typing import TYPE_CHECKING

from cmfsep import lazy

# Each public name is imported from its module on first use, so that `cmfsep --help` does not wait for NumPy.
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

if TYPE_CHECKING:
    from cmfsep.bases.stored import Bases as Bases
    from cmfsep.debleeding.debleeder import debleed as debleed
    from cmfsep.errors import CmfsepError as CmfsepError
    from cmfsep.factorization.factorizing import factorize as factorize
    from cmfsep.finishing.levelling import level as level
    from cmfsep.labels.files import read_labels as read_labels
    from cmfsep.live.separator import Live as Live
    from cmfsep.mixing.arrays import mix as mix
    from cmfsep.mixing.arrays import mix_conversation as mix_conversation
    from cmfsep.scoring.arrays import evaluate as evaluate
    from cmfsep.scoring.arrays import ideal_stems as ideal_stems
    from cmfsep.scoring.diarisation import diarisation_error as diarisation_error
    from cmfsep.separation.separator import Separator as Separator
    from cmfsep.separation.separator import separate as separate
    from cmfsep.settings import Settings as Settings
    from cmfsep.training.learning import train as train
    from cmfsep.transcription.transcriber import transcribe as transcribe
    from cmfsep.turns import Turn as Turn
else:
    __all__ = list(_MODULES)
    __getattr__ = lazy.exports(__name__, _MODULES)

    def __dir__() -> list[str]:
        return __all__
