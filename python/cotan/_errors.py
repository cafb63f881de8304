"""The library's errors as exceptions. Each is also the built-in one that fits it best."""

__all__ = [
    "ArgumentError", "DeviceError", "Error", "FileError", "LimitError", "NanError",
    "OutOfMemoryError", "OutOfRangeError", "TracedValueError", "UnsupportedError",
]  # fmt: skip


class Error(Exception):
    """Any error that the library reports."""


class ArgumentError(Error, ValueError):
    """A shape, a type or an option that does not fit."""


class OutOfRangeError(Error, IndexError):
    """An index or a label out of range."""


class OutOfMemoryError(Error, MemoryError):
    pass


class LimitError(Error, OverflowError):
    """A size, a rank, a depth or a number of steps past what Cotan allows."""


class FileError(Error, OSError):
    pass


class UnsupportedError(Error, NotImplementedError):
    pass


class NanError(Error, FloatingPointError):
    """An operator gave a NaN, under check_nans."""


class DeviceError(Error, RuntimeError):
    pass


class TracedValueError(Error, TypeError):
    """Python needs the elements of a tensor that has none yet."""


# In the order of ct_status.
BY_STATUS = (
    *(Error, ArgumentError, ArgumentError, OutOfRangeError, OutOfMemoryError, LimitError),
    *(FileError, UnsupportedError, NanError, Error, Error, DeviceError),
)
