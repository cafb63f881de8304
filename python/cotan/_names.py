"""The names that pickles and tracebacks give to the package's functions and classes."""

from types import FunctionType
from typing import Any


def publish(module: dict[str, Any]) -> None:
    """Makes them go by their public names in a module, which stay when the private ones move."""
    for name in module.get("__all__", module):
        thing = module[name]
        if not name.startswith("_") and isinstance(thing, type | FunctionType):
            thing.__module__ = module["__name__"]
            thing.__name__ = thing.__qualname__ = name
