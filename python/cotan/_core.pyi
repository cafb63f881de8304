"""The C API. python/extension/functions.inc gives the arguments of its functions."""

from collections.abc import Callable, Sequence
from typing import Any

from ._function import Function
from ._tensor import Tensor
from ._variable import Variable

class Value:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def _dtype(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def function(body: Callable[..., Any], arity: int, name: str, /) -> Function: ...
def call(f: object, args: Sequence[object], /) -> Any: ...
def describe_model(
    model: Function, /
) -> tuple[list[tuple[str, str]], list[tuple[str, str]], list[tuple[str, Tensor]]]: ...

_Any = Callable[..., Any]
_Tensor = Callable[..., Tensor]
_Function = Callable[..., Function]

version: str
device_name: Callable[[], str]
variable_name: Callable[[Variable], str]
recorded_by: Callable[[Tensor], str]
report_text: Callable[[object, int], str]
address: Callable[[Tensor], int]
record: Callable[[bool], bool]
check_nans: Callable[[bool], bool]
is_trainable: Callable[[Variable], bool]
variable_new: Callable[[str, Tensor], Variable]
parameter_new: Callable[[str, Tensor], Variable]
variables: Callable[[object], tuple[Variable, ...]]
load_safetensors: Callable[[bytes], dict[str, Tensor]]
score: Callable[..., dict[str, Tensor]]
split: Callable[..., tuple[Tensor, ...]]
top_k: Callable[..., tuple[Tensor, Tensor]]
log_det: Callable[..., tuple[Tensor, Tensor]]

to_dlpack: _Any
lstm: _Any
gru: _Any
cond: _Any
switch: _Any
while_loop: _Any
scan: _Any
watch: _Any
gradient_of: _Any
saved_by: _Any
gradients: _Any
take_gradients: _Any

jit: _Function
grad: _Function
value_and_grad: _Function
vjp: _Function
jvp: _Function
jacobian: _Function
hessian: _Function
vmap: _Function
custom_gradient: _Function
recursive: _Function
recompute: _Function
host: _Function
sgd: _Function
adam: _Function
adamw: _Function
adagrad: _Function
rmsprop: _Function
schedule_linear: _Function
schedule_cosine: _Function
schedule_warmup: _Function
trainer: _Function
lbfgs: _Function
load_onnx: _Function
tune: _Function

register: _Any
configure: _Any
explain: _Any
export: _Any
set_trainable: _Any
assign: _Any
label: _Any
clear_caches: _Any
backward: _Any
restore: _Any
save_safetensors: _Any
save_checkpoint: _Any
save_export: _Any
save_onnx: _Any
load_checkpoint: _Any
predict: _Any

scalar: _Tensor
read: _Tensor
add: _Tensor
sub: _Tensor
mul: _Tensor
div: _Tensor
mod: _Tensor
fmod: _Tensor
pow: _Tensor
maximum: _Tensor
minimum: _Tensor
atan2: _Tensor
xor: _Tensor
bit_shift_left: _Tensor
bit_shift_right: _Tensor
equal: _Tensor
not_equal: _Tensor
less: _Tensor
less_equal: _Tensor
greater: _Tensor
greater_equal: _Tensor
reciprocal: _Tensor
neg: _Tensor
abs: _Tensor
sign: _Tensor
square: _Tensor
floor: _Tensor
ceil: _Tensor
round: _Tensor
trunc: _Tensor
sqrt: _Tensor
rsqrt: _Tensor
exp: _Tensor
log: _Tensor
expm1: _Tensor
log1p: _Tensor
erf: _Tensor
sin: _Tensor
cos: _Tensor
tan: _Tensor
asin: _Tensor
acos: _Tensor
atan: _Tensor
sinh: _Tensor
cosh: _Tensor
tanh: _Tensor
asinh: _Tensor
acosh: _Tensor
atanh: _Tensor
relu: _Tensor
sigmoid: _Tensor
log_sigmoid: _Tensor
softplus: _Tensor
silu: _Tensor
gelu: _Tensor
gelu_tanh: _Tensor
mish: _Tensor
hard_sigmoid: _Tensor
hard_swish: _Tensor
is_nan: _Tensor
is_inf: _Tensor
is_finite: _Tensor
stop_gradient: _Tensor
and_: _Tensor
or_: _Tensor
not_: _Tensor
leaky_relu: _Tensor
elu: _Tensor
celu: _Tensor
clip: _Tensor
where: _Tensor
cast: _Tensor
bit_cast: _Tensor
sum: _Tensor
prod: _Tensor
mean: _Tensor
max: _Tensor
min: _Tensor
any: _Tensor
all: _Tensor
logsumexp: _Tensor
argmax: _Tensor
argmin: _Tensor
sort: _Tensor
argsort: _Tensor
variance: _Tensor
norm: _Tensor
cumsum: _Tensor
full: _Tensor
zeros_like: _Tensor
iota: _Tensor
eye: _Tensor
reshape: _Tensor
broadcast: _Tensor
transpose: _Tensor
flip: _Tensor
swap_axes: _Tensor
tile: _Tensor
repeat: _Tensor
squeeze: _Tensor
unsqueeze: _Tensor
tril: _Tensor
triu: _Tensor
diagonal: _Tensor
slice: _Tensor
pad: _Tensor
slice_step: _Tensor
concat: _Tensor
stack: _Tensor
pad_fill: _Tensor
pad_border: _Tensor
take: _Tensor
gather: _Tensor
gather_nd: _Tensor
put: _Tensor
scatter: _Tensor
one_hot: _Tensor
scatter_reduce: _Tensor
scatter_nd: _Tensor
lookup: _Tensor
dense_gradient: _Tensor
lookup_bags: _Tensor
matmul: _Tensor
einsum: _Tensor
solve: _Tensor
solve_triangular: _Tensor
inverse: _Tensor
cholesky: _Tensor
det: _Tensor
conv: _Tensor
conv_transpose: _Tensor
max_pool: _Tensor
avg_pool: _Tensor
resize: _Tensor
softmax: _Tensor
log_softmax: _Tensor
dropout: _Tensor
layer_norm: _Tensor
rms_norm: _Tensor
group_norm: _Tensor
batch_norm: _Tensor
attention: _Tensor
cross_entropy: _Tensor
squared_error: _Tensor
binary_cross_entropy: _Tensor
log_loss: _Tensor
key: _Tensor
key_split: _Tensor
key_fold: _Tensor
random_uniform: _Tensor
random_normal: _Tensor
random_permutation: _Tensor
from_buffer: _Tensor
from_dlpack: _Tensor
