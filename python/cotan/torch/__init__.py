"""Cotan for PyTorch's models: a back end for torch.compile, and whole training steps.

docs/torch.md is the guide.
"""

from ._backend import backend
from ._report import Fallback, FallbackWarning, report
from ._step import TrainingStep

__all__ = ["Fallback", "FallbackWarning", "TrainingStep", "backend", "report"]

# For pickles, which must name nothing private.
Fallback.__module__ = FallbackWarning.__module__ = __name__
