"""Cotan, a differentiable tensor compiler. docs/python.md is the guide."""

from . import (
    _core,
    _dtypes,
    _errors,
    _function,
    _tensor,
    _variable,
    linalg,
    nn,
    onnx,
    optim,
    random,
)
from ._control import *
from ._dtypes import *
from ._errors import *
from ._files import *
from ._function import *
from ._ops import *
from ._settings import *
from ._tape import *
from ._tensor import *
from ._transforms import *
from ._variable import *

_core.register(
    _tensor.Tensor, _variable.Variable, _function.Function, _function.as_value, _errors.BY_STATUS
)

# Pickles name these, and must still open when the private modules have moved.
for _pickled in _tensor.tensor, _variable.parameter, _variable.Variable, _dtypes.DType:
    _pickled.__module__ = __name__

__version__ = _core.version
