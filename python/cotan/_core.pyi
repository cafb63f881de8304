"""The C API. python/extension/functions.inc lists its functions; most give a tensor."""

from collections.abc import Callable, Sequence
from typing import Any

from ._function import Function
from ._tensor import Tensor, Variable

class Value:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def _dtype(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def __getattr__(name: str) -> Callable[..., Tensor]: ...
def function(body: Callable[..., Any], arity: int, name: str, /) -> Function: ...
def call(f: object, args: Sequence[object], /) -> Any: ...
def describe_model(
    model: Function, /
) -> tuple[list[tuple[str, str]], list[tuple[str, str]], list[tuple[str, Tensor]]]: ...

_Any = Callable[..., Any]
_Function = Callable[..., Function]

version: str
device_name: Callable[[], str]
variable_name: Callable[[Variable], str]
recorded_by: Callable[[Tensor], str]
report_text: Callable[[object, int], str]
threads: Callable[[], int]
address: Callable[[Tensor], int]
item: Callable[[Tensor], float]
tracing: Callable[[], bool]
record: Callable[[bool], bool]
check_nans: Callable[[bool], bool]
same: Callable[[object, object], bool]
is_trainable: Callable[[Variable], bool]
needs_gradient: Callable[[Tensor], bool]
variable_new: Callable[[str, Tensor], Variable]
parameter_new: Callable[[str, Tensor], Variable]
variables: Callable[[object], tuple[Variable, ...]]
snapshot: Callable[[object], dict[str, Tensor]]
load_safetensors: Callable[[bytes], dict[str, Tensor]]
score: Callable[..., dict[str, Tensor]]
split: Callable[..., tuple[Tensor, ...]]
top_k: Callable[..., tuple[Tensor, Tensor]]
log_det: Callable[..., tuple[Tensor, Tensor]]

to_dlpack: _Any
lstm: _Any
compile: _Any
cond: _Any
switch: _Any
while_loop: _Any
scan: _Any
watch: _Any
gradient_of: _Any
gradients: _Any
take_gradients: _Any
clip_gradients: _Any

bind: _Function
jit: _Function
grad: _Function
value_and_grad: _Function
vjp: _Function
jvp: _Function
jacobian: _Function
hessian: _Function
hvp: _Function
vmap: _Function
custom_gradient: _Function
recursive: _Function
implicit_root: _Function
implicit_fixed_point: _Function
recompute: _Function
host: _Function
sgd: _Function
adam: _Function
adamw: _Function
adagrad: _Function
rmsprop: _Function
schedule_linear: _Function
schedule_cosine: _Function
schedule_step: _Function
schedule_exponential: _Function
schedule_warmup: _Function
trainer: _Function
lbfgs: _Function
load_onnx: _Function
tune: _Function
