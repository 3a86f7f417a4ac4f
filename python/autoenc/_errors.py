"""The exceptions. A file that cannot be read or written raises `OSError`."""


class Error(Exception):
    """The base of autoenc's own exceptions."""


class DataError(Error, ValueError):
    """The data is unreadable or ambiguous, or does not suit the model."""


class RecipeError(Error, ValueError):
    """A recipe or a setting is invalid, or the layers do not fit together."""


class ModelError(Error, ValueError):
    """A model is damaged, or cannot do what was asked."""


class LimitError(Error, ValueError):
    """The request is valid, but beyond a stated limit or the adapter's."""


class NonFiniteError(Error, ArithmeticError):
    """The loss or the weights stopped being finite in training."""


class DeviceError(Error, RuntimeError):
    """There is no usable adapter, or the device failed."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device has no room, even for the smallest pieces of the work."""
