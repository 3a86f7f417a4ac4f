"""Deep autoencoders on any GPU.

`Autoencoder` trains one, as a scikit-learn transformer. `load` opens a model file, and `load_index` an index file.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import (
    DataError,
    DeviceError,
    Error,
    LimitError,
    ModelError,
    NonFiniteError,
    OutOfMemoryError,
    RecipeError,
)
from ._native import __version__, devices

# These import NumPy and scikit-learn, which the command does not need, so each waits until it is asked for.
_LAZY = {
    "_estimator": ("Autoencoder",),
    "_index": ("Hit", "Index", "load_index"),
    "_model": ("Anomalies", "Model", "Prediction", "load"),
}

if TYPE_CHECKING:
    from ._estimator import Autoencoder
    from ._index import Hit, Index, load_index
    from ._model import Anomalies, Model, Prediction, load
else:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Anomalies",
    "Autoencoder",
    "DataError",
    "DeviceError",
    "Error",
    "Hit",
    "Index",
    "LimitError",
    "Model",
    "ModelError",
    "NonFiniteError",
    "OutOfMemoryError",
    "Prediction",
    "RecipeError",
    "__version__",
    "devices",
    "load",
    "load_index",
]
