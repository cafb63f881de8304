"""Functional ATen graphs as Cotan's operators. Only forward graphs: Cotan derives the rest.

Each family of operators has a module, which adds its rules to the table in `rules`.
"""

from . import (  # noqa: F401
    activations,
    attention,
    creation,
    elementwise,
    images,
    indexing,
    losses,
    norms,
    products,
    random,
    recurrent,
    reductions,
    shapes,
    strided,
)
from .decomposed import decompositions
from .graph import evaluate, is_random
from .refusals import refusal
from .whole import WholeOperators

__all__ = ["WholeOperators", "decompositions", "evaluate", "is_random", "refusal"]
