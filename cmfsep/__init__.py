"""Separate a recording into its sources by non-negative or complex matrix factorisation.

Audio is an array of shape (samples,) or (samples, channels).
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cmfsep.bases import Bases
    from cmfsep.errors import CmfsepError
    from cmfsep.factorization import factorize
    from cmfsep.mixing import mix
    from cmfsep.scoring import evaluate
    from cmfsep.separation import Separator, separate
    from cmfsep.settings import Settings
    from cmfsep.training import train

__all__ = [
    "Bases",
    "CmfsepError",
    "Separator",
    "Settings",
    "evaluate",
    "factorize",
    "mix",
    "separate",
    "train",
]

# Imported on first use, so that `cmfsep --help` does not wait for NumPy.
_MODULES = {
    "Bases": "bases",
    "CmfsepError": "errors",
    "Separator": "separation",
    "Settings": "settings",
    "evaluate": "scoring",
    "factorize": "factorization",
    "mix": "mixing",
    "separate": "separation",
    "train": "training",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'cmfsep' has no attribute {name!r}")
    return getattr(import_module(f"cmfsep.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
