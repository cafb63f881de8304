"""Cotan, a differentiable tensor compiler. docs/python.md is the guide."""

from . import _core, _errors, _function, _names, _tensor, _variable, linalg, nn, onnx, optim, random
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
_names.publish(globals())
_names.publish(vars(nn))

__version__ = _core.version
