"""What the back end has left to PyTorch."""

import re
import warnings
from dataclasses import dataclass

from torch.fx import Node


class FallbackWarning(UserWarning):
    """An operator runs in PyTorch. Its results are right, but Cotan does not speed it up."""


@dataclass(frozen=True)
class Fallback:
    operator: str
    reason: str
    place: str  # As "model.py:12", or "" if that is not known.

    def __str__(self) -> str:
        place = f"{self.place}: " if self.place else ""
        return f"{place}{self.operator} runs in PyTorch: {self.reason}"


_fallbacks: list[Fallback] = []


def report(*, clear: bool = False) -> list[Fallback]:
    """The operators of this process's compiled graphs that run in PyTorch, each once."""
    found = list(_fallbacks)
    if clear:
        _fallbacks.clear()
    return found


def _place_of(node: Node) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
    return ":".join(frames[-1]) if frames else ""


def note_fallback(node: Node, reason: str, operator: str | None = None) -> None:
    """`operator` is the part of the node that is at fault, if not all of it is."""
    name = operator or str(getattr(node.target, "__name__", node.target))
    fallback = Fallback(name, reason, _place_of(node))
    if fallback not in _fallbacks:
        _fallbacks.append(fallback)
        warnings.warn(str(fallback), FallbackWarning, stacklevel=2)
