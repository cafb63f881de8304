"""Settings of the process."""

from . import _core

__all__ = ["check_nans", "clear_caches", "configure", "device"]


def configure(*, device: str | None = None, threads: int = 0) -> None:
    """Before the first tensor: where to run, such as "cpu" or "cuda:1", and on how many threads.

    The defaults are $COTAN_DEVICE and $OMP_NUM_THREADS, or else all of the CPU's cores.
    """
    _core.configure(device, threads)


def device() -> str:
    """Such as "cpu avx2, 2 threads"."""
    return _core.device_name()


def check_nans(on: bool = True) -> None:
    """Makes the first operator that gives a NaN raise NanError. This is slow."""
    _core.check_nans(on)


def clear_caches() -> None:
    """Frees all that has been compiled, and the spare memory."""
    _core.clear_caches()
