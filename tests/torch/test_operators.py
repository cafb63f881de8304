"""Each lowered operator's values and gradients, against eager PyTorch."""

import math
from functools import cache, partial

import pytest
import torch
from lowered import calls, check, refusals, to_cotan, to_torch, trace
from torch import nn
from torch.nn import functional as F

import cotan
from cotan.torch import backend
from cotan.torch._lowering import decompositions, evaluate, is_random
from cotan.torch._lowering.loops import find_loops
from cotan.torch._lowering.rules import RULES

aten = torch.ops.aten
inf, nan = math.inf, math.nan
generator = torch.Generator().manual_seed(0)


def real(*shape, dtype=torch.float64):
    return torch.randn(shape, generator=generator).to(dtype).requires_grad_()


def unit(*shape):
    return (torch.rand(shape, generator=generator).double() * 0.8 + 0.1).requires_grad_()


def tied(*shape):
    """Few whole numbers, so that many are equal or lie on a kink."""
    return torch.randint(-3, 4, shape, generator=generator).double().requires_grad_()


def ints(low, high, *shape, dtype=torch.int64):
    return torch.randint(low, high, shape, generator=generator, dtype=dtype)


def bools(*shape):
    return ints(0, 2, *shape).bool()


def listed(*values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=dtype.is_floating_point)


def each(names, space=torch, **options):
    return lambda *args: [getattr(space, name)(*args, **options) for name in names.split()]


def written(x, write):
    y = x.clone()
    write(y)
    return y


def put(x, index, value):
    return written(x, lambda y: y.__setitem__(index, value))


def module(layer, *inputs):
    """A case that has the layer's state as inputs, and gives its new buffers too."""
    weights, buffers = dict(layer.named_parameters()), dict(layer.named_buffers())

    def f(*args):
        given = dict(zip([*weights, *buffers], args[len(inputs) :], strict=True))
        own = {name: given[name].clone() for name in buffers}
        y = torch.func.functional_call(layer, given | own, args[: len(inputs)])
        return y, list(own.values())

    return f, *inputs, *weights.values(), *buffers.values()


def interpolated(mode, *ways):
    return lambda x: [F.interpolate(x, mode=mode, **way) for way in ways]


def cell(xs, w, order=None, last_only=False):
    h, outputs = torch.zeros_like(xs[0]), []
    for t in order or range(len(xs)):
        h = torch.tanh(xs[t] + h @ w)
        outputs.append(h)
    return h if last_only else (torch.stack(outputs), outputs[3])


def two_steps_back(x, w):
    older, old = x, x * 2
    for _ in range(20):
        older, old = old, torch.sin(old @ w + older)
    return old


def swapping(x, w):
    """The steps look alike, but one of them takes its operands the other way round."""
    for t in range(40):
        a, b = torch.tanh(x @ w), torch.sin(x)
        x = b - a if t == 20 else a - b
    return x


def fused_layers(x, mask):
    def matrices(*sizes):
        return [torch.arange(math.prod(s)).double().view(s).cos() for s in sizes]

    attention = matrices((12, 4), (12,), (4, 4), (4,))
    rest = matrices(*[(4,)] * 4, (6, 4), (6,), (4, 6), (4,))
    layer = aten._transformer_encoder_layer_fwd
    return (
        layer(x, 4, 2, *attention, True, True, 0.1, *rest, mask, 0),
        layer(x, 4, 2, *attention, False, False, 0.1, *rest, mask[:2], 1),
        aten._native_multi_head_attention(x, x * 2, x * 3, 4, 2, *attention)[0],
    )


torch.manual_seed(0)
f32, f16, bf16, u8 = torch.float32, torch.float16, torch.bfloat16, torch.uint8
SIZES = {"size": 7}, {"size": 3}, {"scale_factor": 2}, {"scale_factor": 1.7}
SMOOTH = *SIZES, {"size": 7, "align_corners": True}
REDUCTIONS = "none", "mean", "sum"

# A function and its inputs.
# fmt: off
CASES = {
    # Elementwise.
    "functions": (each("acos asin asinh atan atanh cos cosh erf exp exp2 expm1 log log2 log10 "
                       "log1p logit reciprocal rsqrt sigmoid sin sinh sqrt tan tanh"), unit(5)),
    "acosh": (lambda x: torch.acosh(x + 1), unit(5)),
    "functions of integers": (each("exp sqrt sigmoid reciprocal abs neg sign floor relu"),
                              ints(1, 5, 6)),
    "steps": (each("abs neg sign sgn ceil floor round trunc frac deg2rad rad2deg"),
              listed(-2.5, -1, -0.5, 0, 0.5, 1.5, 2.7)),
    "decimals": (lambda x: (x.round(decimals=2), (x * 1e3).round(decimals=-2)), real(5)),
    "special values": (each("isnan isinf isposinf isneginf signbit sign nan_to_num"),
                       listed(nan, inf, -inf, -0.0, 0, -1)),
    "tests of integers": (each("isnan isinf signbit"), ints(-2, 2, 5)),
    "binary": (each("add sub rsub mul div pow atan2 hypot logaddexp xlogy fmod remainder"),
               unit(3, 1), unit(4)),
    "xlog1py": (torch.special.xlog1py, tied(5), unit(5)),
    "ties": (each("maximum minimum fmax fmin copysign"), tied(30), tied(30)),
    "fmax skips NaNs": (each("fmax fmin"), listed(nan, 1, 2), listed(0, nan, 1)),
    "logaddexp of infinities": (torch.logaddexp,
        *torch.tensor([[inf, -inf, -inf], [inf, -inf, 1]])),
    "heaviside": (torch.heaviside, tied(9).detach(), real(9).detach()),
    "alpha": (each("add sub rsub", alpha=2.5), real(3), real(2, 3)),
    "numbers": (lambda x: (x + 1, 2 - x, x * True, x / 3, 2**x, x % 0.3, x.fmod(-0.3),
                           x.copysign(-1)), real(4)),
    "overloads for numbers": (lambda x: [getattr(aten, name).Scalar(x, 3)
                                         for name in ("add", "sub", "mul", "div")], real(4)),
    "a number's remainder": (lambda x: torch.remainder(5, x), ints(1, 4, 5)),
    "powers": (lambda x: [x**p for p in (0, 1, 2, 3, 0.5, -0.5, -1, 2.5)], unit(4)),
    "powers at 0": (lambda x: (x**0, x**1, x**2, x**3, x**4), tied(20)),
    "powers of integers": (lambda a, b: (a**2, a**b, a**0.5), ints(0, 5, 6), ints(0, 4, 6)),
    "promotion": (lambda a, b, c, d: (a + b, a * 0.5, a + c, b * c, a / a, d + d, d * 2, d + a),
                  ints(1, 9, 3, dtype=u8), real(3, dtype=f32), real(), bools(3)),
    "small integers wrap": (lambda x: (x + 250, x * -1, x - 7, x == 300),
        ints(40, 48, 9, dtype=u8)),
    "large integers": (lambda x: (x + (2**62 + 1), x.new_full([2], 2**63 - 1)), ints(0, 5, 3)),
    "halves take numbers unrounded": (lambda x: (x * 1e5, x / 1e5),
        listed(0.01, -0.3, dtype=f16).detach()),
    "halves": (lambda a, b: (a + b, F.gelu(a), a.sum(), a.float() @ b.float(), a.softmax(0)),
               real(4, dtype=bf16).detach(), real(4, dtype=bf16).detach()),
    "rounded division": (lambda a, b: [torch.div(a, y, rounding_mode=mode) for y in (b, -2)
                                       for mode in ("floor", "trunc", None)], real(9), real(9)),
    "division of integers": (lambda a, b: (a // b, a % b, a.fmod(b), a // -2, a % -3,
                                           a.div(b, rounding_mode="trunc"),
                                           aten.div.Scalar_mode(a, 2, rounding_mode="floor")),
                             ints(-9, 9, 20), ints(1, 4, 20) * (ints(0, 2, 20) * 2 - 1)),
    "clamp at a bound": (lambda x: (x.clamp(-1, 2), x.clamp(2, 1), x.clamp(max=0), x.clamp_min(0),
                                    x.clamp_max(1)), tied(30)),
    "clamp to tensors": (lambda x, a, b: (x.clamp(a, b), x.clamp_min(a), x.clamp_max(b)),
                         tied(99), tied(99), tied(99)),
    "where": (lambda c, a, b: (torch.where(c, a, b), torch.where(c, a, 0), a.masked_fill(c, -inf),
                               a.masked_fill(c, b)), bools(2, 3), real(2, 3), real()),
    "lerp": (lambda a, b, w: (a.lerp(b, 0.3), a.lerp(b, w), a.addcmul(b, w, value=2),
                              a.addcdiv(b, w)), real(6), real(6), unit(6)),
    "comparisons": (lambda a, b: [each("eq ne lt le gt ge")(a, y) for y in (b, 1, 0.5)],
                    ints(-3, 4, 20), tied(20)),
    "a number is compared in the tensor's type": (lambda x: x == 0.1, listed(0.1, dtype=f16)),
    "logic": (lambda a, b: (each("logical_and logical_or logical_xor")(a, b), a.logical_not(), ~b),
              tied(9), bools(9)),
    "bits": (lambda a, b: [(a & y, a | y, a ^ y, a << y, a >> y, ~a,
                            each("bitwise_left_shift bitwise_right_shift")(a, y)) for y in (b, 2)],
             ints(-9, 9, 9), ints(0, 4, 9)),
    "casts": (lambda x: [x.to(t) for t in (torch.bool, u8, torch.int32)],
        listed(-1.5, 0, 0.5, 300)),
    "casts between floats": (lambda x: (x.double(), x.detach().view(torch.int32)),
        real(3, dtype=f32)),
    "detach": (lambda x: x * x.detach() + x.detach(), real(3)),
    "no_grad": (lambda x: x * torch.no_grad()(torch.exp)(x), real(3)),

    # Activations.
    "activations at kinks": (each("relu relu6 leaky_relu elu selu celu gelu silu mish hardsigmoid "
                                  "hardswish hardtanh softplus logsigmoid softsign tanhshrink", F),
                             listed(-4, -3, -1, -0.3, 0, 0.4, 1, 3, 6, 7, 25, dtype=f32)),
    "activations with settings": (lambda x: (F.gelu(x, approximate="tanh"), F.celu(x, 2), F.glu(x),
                                             F.softplus(x, 2, 4), F.threshold(x, 1, 9),
                                             F.hardshrink(x, 1), F.softshrink(x, 1)), tied(30)),
    "prelu": (F.prelu, tied(4, 3, 5), real(3)),
    "backward operators": (lambda g, y: (aten.tanh_backward(g, y), aten.sigmoid_backward(g, y),
                                         aten.threshold_backward(g, y, 0)), real(9), tied(9)),
    "softmax": (lambda x, s: (x.softmax(0), x.log_softmax(-1), s.softmax(0), s.log_softmax(-1)),
                real(3, 4), real()),

    # Reductions.
    "whole reductions": (each("sum mean prod max min any all argmax argmin var std nansum "
                              "count_nonzero trace"), tied(4, 5)),
    "reductions with ties": (each("sum mean prod amax amin max min any all argmax argmin logsumexp "
            "var std var_mean std_mean cumsum cumprod", dim=-2), tied(2, 5, 6)),
    "several axes": (each("sum mean amax any all logsumexp", dim=(0, -1), keepdim=True),
        tied(2, 3, 4)),
    "no axes listed": (each("sum amax any all", dim=[]), tied(2, 3)),
    "reductions of a scalar": (each("sum amax max any argmin cumsum cumprod sort", dim=-1), real()),
    "reductions of nothing": (each("sum mean prod any all logsumexp cumsum", dim=1), real(2, 0)),
    "sums widen": (lambda a, b: (a.sum(), b.sum(0), b.cumsum(0), a.amax(), b.sum(dtype=f32)),
                   bools(300), ints(200, 256, 9, dtype=u8)),
    "aminmax": (each("aminmax", dim=0), real(3, 4).detach()),
    "no deviation": (lambda x: x.std(1, correction=0), torch.ones(2, 3).double().requires_grad_()),
    "norms of vectors": (lambda x: [x.norm(p, 1) for p in (1, 2, 3, inf, -inf)], tied(20, 2)),
    "counting norm": (lambda x: x.norm(0, 1), tied(5, 3).detach()),
    "distances": (lambda a, b: (torch.dist(a, b), torch.cdist(a, b, 1.5),
                                torch.cdist(a, b, compute_mode="use_mm_for_euclid_dist"),
                                a.renorm(2, 0, 1)), real(4, 3), real(4, 3)),
    "cosine of tiny vectors": (lambda a, b: F.cosine_similarity(a, b, eps=1.5), real(9, 3),
        real(1, 3)),
    "sorting": (lambda x, y: (x.sort(dim=0, stable=True, descending=True), y.sort(), y.topk(2, 0),
                              y.topk(3, largest=False)), tied(9, 2), real(3, 5)),
    "searching": (lambda x, b: (torch.bucketize(x, b), torch.searchsorted(b, x, right=True),
            torch.isin(x, b)), tied(3, 5).detach(), listed(-1, 0, 0, 2).detach()),

    # Making tensors.
    "filled": (lambda x: (each("zeros ones")(2), each("zeros_like ones_like")(x), x.new_zeros(2),
                          x.new_ones(2), x.new_full([2], 3), torch.full([2], 7.5),
                          torch.full_like(x, 2.9, dtype=torch.int32), torch.tensor([1, 2]) * 2,
                          torch.eye(2), torch.eye(2, 3), x.clone().zero_(), x.clone().fill_(2),
                          x.clone().fill_(x[0])), real(3)),
    "empty": (lambda x: [y.copy_(x) for y in (torch.empty(3), torch.empty_like(x),
                x.new_empty(2, 3), torch.empty_strided([3], [1]), x.new_empty_strided([3], [1]))],
        real(3, dtype=f32)),
    "ranges": (lambda: (torch.arange(3), torch.arange(2, 5), torch.arange(5, -1, -2),
            torch.arange(0), torch.arange(0.1, 1, 0.3), torch.linspace(0, 1, 7),
            torch.logspace(0, 2, 3), torch.tril_indices(0, 0), torch.triu_indices(3, 3),
            torch.hann_window(4), torch.hann_window(4, False)),),

    # Shapes.
    "views": (lambda x: (x.view(6, -1), x.mT.reshape(-1), x.permute(-1, 0, 1), x[0].t(), x[...],
                         x[:, :1].squeeze(), x[:1].squeeze(0), x[:1].squeeze((0, 1)), x[None],
                         x[:, :1].expand(2, -1, 5, -1), x.flip(0, -1), x.tril(1), x.triu(-1),
                         x.diagonal(1, 2, 0), x.diagonal(9), x.rot90(1, (1, 2))), real(2, 3, 4)),
    "views of a scalar": (lambda x: (x.t(), x.transpose(0, -1), x.flip(0), x.permute([]),
                                     x.squeeze(0), x.roll(1), x.unfold(0, 1, 1)), real()),
    "slices": (lambda x: (x[1:], x[-99:99:2], x[3:1], x[:, -1], x[:, 1:-1:9], x.unbind(1),
            x.split(2), x.split([1, 0, 4]), x.unsafe_split(3), x.unsafe_split_with_sizes([2, 3]),
            x.unfold(0, 3, 2)), real(5, 3)),
    "packed heads": (lambda x: (x.permute(2, 0, 3, 1, 4).unbind(),
            x.permute(1, -1, 0, 2, 3)[:, :, 1]), real(2, 4, 3, 2, 5)),
    "writes to views": (lambda x, v: (put(x, slice(1, 3), v), put(x, slice(None, None, 2), v),
                                      put(x, (-1, 0), 5), put(x, slice(2, 1), 0),
                                      written(x, lambda y: y.diagonal().mul_(v))),
                        real(4, 3), real(3)),
    "joins": (lambda a, b: (torch.cat([a, b, torch.empty(0)], -1), torch.stack([a, b], -1),
            torch.cat([a[:0], a[:0]]), a.repeat(2, 1, 3), a.repeat_interleave(2, 1),
            a.roll((1, -4), (0, 1)), a.roll(2), torch.block_diag(a, a), a.diag_embed()), real(2, 3),
        ints(0, 5, 2, 3)),
    "strides": (lambda x: (x[1].as_strided([1, 2], [1, 1]), x.as_strided([3, 2], [1, 1]),
                           x.t().as_strided([3], [2]),
                           written(x, lambda y: y.as_strided([2], [3]).mul_(3))), real(2, 3)),
    "constant padding": (lambda x: (F.pad(x, (1, 2)), F.pad(x, (-1, 2, 1, -1), value=3)),
        real(3, 4)),
    "padding with borders": (lambda x: [F.pad(y, (2, 1, 1, -1, 0, 1)[: 2 * y.ndim - 4], mode)
            for y in (x, x[0], x[0, 0]) for mode in ("reflect", "replicate")], real(1, 2, 3, 3, 4)),
    "shuffles": (lambda x: (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2),
            F.fold(F.unfold(x, 2, padding=1), (2, 4), 2, padding=1)), real(1, 4, 2, 4)),

    # Indexing.
    "embedding": (lambda i, w: (F.embedding(i, w), F.embedding(i, w, padding_idx=-2)),
                  ints(0, 3, 2, 6), real(3, 4)),
    "bags": (lambda i, w, o, f: (F.embedding_bag(i, w, o), F.embedding_bag(i, w.detach(), o),
                                 F.embedding_bag(i, w, o, mode="sum", per_sample_weights=f,
                                                 include_last_offset=True)),
             ints(0, 3, 5), real(3, 4), torch.tensor([0, 2, 2, 5]), real(5)),
    "subscripts": (lambda x, i, j: (x[i], x[:, i], x[i, j], x[:, i, j], x[i, :, j], x[..., j[:0]],
                                    x.take(i)), real(3, 4, 5), ints(-3, 3, 2, 1), ints(-3, 3, 4)),
    "writes by subscript": (lambda x, i, v: (put(x, i, v), put(x, (slice(None), i, i), v[:3]),
                                             put(x, (i, slice(None), i), 2), put(x, i[:0], 1),
                                             x.index_put((i * 0,), v, accumulate=True)),
                            real(3, 4, 5), torch.tensor([0, -1, 1]), real(5)),
    "writes by mask": (lambda x, m, v: (put(x, m, 0), put(x, m[:, 0], v),
            put(x, (slice(None), m[0]), 2), x.masked_scatter(m, x.flip(0))), real(4, 3),
        bools(4, 3), real(3)),
    "masked reads": (lambda x, m, i: aten._unsafe_masked_index(x, m, [i], 0), real(4), bools(6),
                     ints(0, 4, 6)),
    "gather": (lambda x, i: (x.gather(-1, i), x.gather(0, i[:0]), x.index_select(1, i[0]),
                             x.index_select(0, i[0, 0])), real(3, 4), ints(0, 3, 2, 5)),
    "scatter with repeats": (lambda x, i, v: (x.scatter(1, i, v), x.scatter(1, i, 2.5),
                                              x.scatter_add(1, i, v)), real(3, 4), ints(0, 3, 2, 5),
                             real(2, 5)),
    "scatter of part of a source": (torch.scatter_add, real(3, 4).detach(), 0, ints(0, 3, 2, 2),
                                    real(3, 5).detach()),
    "scatter_reduce": (lambda x, i, v: [x.scatter_reduce(1, i, v, how, include_self=own)
            for how in ("sum", "mean", "prod", "amax", "amin") for own in (True, False)],
        tied(6, 4), ints(0, 3, 6, 7), tied(6, 7)),
    "by index": (lambda x, i, v: (x.index_add(1, i, v, alpha=2), x.index_copy(1, i, v),
                                  x.index_fill(-1, i - 4, 3), x.index_fill(1, i, v[0, 0])),
                 real(3, 4), torch.tensor([3, 1]), real(3, 2)),
    "one_hot": (lambda i: F.one_hot(i, 4), ints(0, 4, 5)),

    # Products.
    "products": (lambda a, b, v: (a @ b, a[0] @ b[0], a[0] @ v, v @ v, v.vdot(v),
            a[0].addr(v[:3], v), torch.einsum("bij,bjk->ik", a, b), torch.cross(b, b.flip(0), 2)),
        real(2, 3, 4), real(2, 4, 3), real(4)),
    "added products": (lambda c, a, b: (c.addmm(a[0], b[0], beta=2, alpha=3), c.baddbmm(a, b),
                                        c.addbmm(a, b), c.addmv(a[0], b[0, :, 0]),
                                        (c.detach() * nan).addmm(a[0], b[0], beta=0)),
                       real(3), real(2, 3, 4), real(2, 4, 3)),
    "empty products": (lambda a: (a @ a.T, a.T @ a), real(2, 0)),
    "products of integers": (torch.mm, ints(-5, 5, 2, 3), ints(-5, 5, 3, 2)),
    "bilinear": (F.bilinear, real(2, 3), real(2, 4), real(5, 3, 4), real(5)),
    "weight norm": (torch._weight_norm, real(3, 4), real(3, 1)),

    # Images.
    "conv1d": module(nn.Conv1d(2, 3, 4, padding="same").double(), real(2, 7)),
    "conv2d": module(nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2).double(), real(2, 4, 6, 5)),
    "depthwise": module(nn.Conv2d(3, 6, 3, groups=3, bias=False).double(), real(1, 3, 5, 5)),
    "conv3d": module(nn.Conv3d(2, 2, 2).double(), real(1, 2, 3, 3, 3)),
    "transposed": module(nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), 2).double(), real(2, 4, 3, 3)),
    "max pools": (lambda x: (F.max_pool3d(x, 2, return_indices=True), F.max_pool1d(x[0, 0], 2),
            F.max_pool2d(x[0], 3, 2, 1, ceil_mode=True, return_indices=True),
            F.max_pool2d(x[0, 0], 2, 1, 1, 2, return_indices=True),
            F.adaptive_max_pool2d(x[0], (3, 4), True), F.adaptive_max_pool3d(x, 2)),
        tied(1, 2, 3, 6, 7)),
    "unpooling with repeats": (lambda x: (F.max_unpool2d(*F.max_pool2d(x[0], 2, 1,
                    return_indices=True), 2, 1),
            F.max_unpool3d(*F.max_pool3d(x, 2, return_indices=True), 2)), real(1, 2, 2, 4, 4)),
    "average pools": (lambda x: (F.avg_pool3d(x, 2), F.avg_pool2d(x[0], 3, 2, 1, True),
                                 F.avg_pool2d(x[0], 3, 2, 1, True, False),
                                 F.avg_pool2d(x[0], 2, padding=1, divisor_override=3),
                                 F.adaptive_avg_pool2d(x[0], (4, 9)), F.adaptive_avg_pool3d(x, 2)),
                      real(1, 2, 3, 6, 7)),
    "pooling channels-last": (lambda x: F.adaptive_avg_pool2d(x.permute(0, 3, 1, 2), 1),
        real(2, 3, 3, 4)),
    **{f"{mode} in {rank}d": (interpolated(mode, *SIZES), real(1, 2, *[5, 4, 3][:rank]))
       for mode in ("nearest", "nearest-exact") for rank in (1, 2, 3)},
    "linear": (interpolated("linear", *SMOOTH), real(1, 2, 5)),
    "bilinear resizing": (interpolated("bilinear", *SMOOTH), real(1, 2, 5, 4)),
    "trilinear": (interpolated("trilinear", *SMOOTH), real(1, 2, 5, 4, 3)),
    "bicubic": (interpolated("bicubic", *SMOOTH), real(1, 2, 5, 4)),
    "antialiasing": (lambda x: [F.interpolate(x, (3, 9), mode=mode, antialias=True)
                                for mode in ("bilinear", "bicubic")], real(1, 2, 8, 7)),
    "grids": (lambda x, t: F.grid_sample(x, F.affine_grid(t, [1, 2, 3, 3], False),
            align_corners=False), real(1, 2, 4, 4), real(1, 2, 3)),

    # Norms, attention and recurrent layers.
    "layer norm": (lambda x, w, b: (F.layer_norm(x, [3, 4], w, b), F.layer_norm(x, [4]),
            F.rms_norm(x, [4], w[0])), real(2, 3, 4), real(3, 4), real(3, 4)),
    "group norm": (lambda x, w, b: (F.group_norm(x, 2, w, b), F.group_norm(x[..., 0], 1)),
                   real(2, 4, 3), real(4), real(4)),
    "batch norm": module(nn.BatchNorm2d(3, momentum=0.3).double(), real(2, 3, 2, 2)),
    "batch norm in inference": (F.batch_norm, real(2, 3),
                                real(3).detach(), unit(3).detach(), real(3)),
    "instance norm": module(nn.InstanceNorm1d(3, affine=True).double(), real(2, 3, 5)),
    "attention": (lambda q, k, v, m: [F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **o)
            for o in ({"is_causal": True}, {"scale": -0.3}, {"attn_mask": m})], real(2, 4, 3, 8),
        real(2, 2, 5, 8), real(2, 2, 5, 8), torch.ones(3, 5).tril(-1).bool()),
    "attention with a learnt mask": (lambda q, m: F.scaled_dot_product_attention(q, q, q, m),
                                     real(2, 2, 3, 4), real(2, 1, 3)),
    "attention to nothing": (lambda q, m: F.scaled_dot_product_attention(q, q, q, m),
                             real(2, 3, 4), torch.ones(3, 3).tril(-1).bool()),
    "transformer": module(nn.Transformer(4, 2, 1, 1, 8, 0, batch_first=True).double(),
                          real(2, 3, 4), real(2, 5, 4)),
    "fused encoder layers": (fused_layers, real(2, 3, 4).detach(), torch.eye(3).bool()),
    "lstm": module(nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
        real(2, 5, 3, dtype=f32)),
    "lstm with a state": (lambda x, h, c, u, w: torch.lstm(x, (h, c), [u, w], False, 1, 0, True,
            False, False), real(5, 2, 3), real(1, 2, 4), real(1, 2, 4), real(16, 3), real(16, 4)),
    "lstm with a projection": module(nn.LSTM(3, 4, proj_size=2).double(), real(2, 3)),
    "gru": module(nn.GRU(3, 4, 2, bidirectional=True).double(), real(3, 2, 3), real(4, 2, 4)),

    # Losses.
    "cross entropy": (lambda x, y, w: [(F.cross_entropy(x, y, w, ignore_index=1, reduction=r),
                F.nll_loss(x, y, w, ignore_index=1, reduction=r),
                F.cross_entropy(x[0], y[0], reduction=r)) for r in REDUCTIONS], real(9, 3),
        ints(0, 3, 9), unit(3).detach()),
    "cross entropy of pixels": (lambda x, y: (F.cross_entropy(x, y, label_smoothing=0.1),
            F.nll_loss(x, y), F.nll_loss(x.log_softmax(2), y), F.cross_entropy(x, x.softmax(1))),
        real(2, 3, 3, 2), ints(0, 3, 2, 3, 2)),
    "errors": (lambda a, b: [each("mse_loss l1_loss huber_loss smooth_l1_loss", F, reduction=r)(a,
                b) for r in REDUCTIONS] + [F.smooth_l1_loss(a, b, beta=2)], tied(30), tied(30)),
    "binary losses": (lambda x, p, t, w: (F.binary_cross_entropy_with_logits(x, t),
            F.binary_cross_entropy_with_logits(x, t, w, pos_weight=w),
            F.binary_cross_entropy(p, t, w), F.kl_div(x, p, reduction="sum"),
            F.soft_margin_loss(x, w)), tied(20), unit(20), unit(20), unit(20).detach()),
    "saturated probabilities": (F.binary_cross_entropy, listed(0, 0, 1, 1, 1e-20, dtype=f32),
                                torch.tensor([0.0, 1, 0, 1, 1])),
}

# The same, after how many scans the graph becomes.
LOOPS = {
    "outputs": (1, cell, real(18, 2, 3), real(3, 3)),
    "last state": (1, lambda xs, w: cell(xs.unbind(1), w, last_only=True), real(2, 18, 3),
        real(3, 3)),
    "backwards": (1, lambda xs, w: cell(xs, w, range(19, 1, -1)), real(21, 2, 3), real(3, 3)),
    "two layers": (2, lambda xs, w: cell(cell(xs, w)[0], w.T), real(18, 2, 3), real(3, 3)),
    "rnn": (1, *module(nn.RNN(2, 2).double(), real(17, 1, 2))),
    "too short": (0, cell, real(5, 2, 3), real(3, 3)),
    "rows out of order": (0, lambda xs, w: cell(xs, w, [i * 7 % 18 for i in range(18)]),
                          real(18, 2, 3), real(3, 3)),
    "two steps back": (1, two_steps_back, real(2, 3), real(3, 3) / 4),
    "a step that differs": (0, swapping, real(2, 3), real(3, 3) / 4),
}

# A function of 20,000 numbers that are all a quarter, with its mean and its variance.
DRAWS = {
    "rand": (lambda x: torch.rand(x.shape) + torch.rand_like(x), 1, 1 / 6),
    "uniform": (lambda x: x.clone().uniform_(-1, 5), 2, 3),
    "randn": (lambda x: torch.randn(x.shape) - torch.randn_like(x), 0, 2),
    "normal": (lambda x: torch.normal(x, x) + torch.normal(x, 1) + torch.normal(1, x), 1.5, 1.125),
    "normal of numbers": (lambda x: x.clone().normal_(1, 2) + torch.normal(1, 2, x.shape), 2, 8),
    "bernoulli": (lambda x: x.bernoulli() + x.clone().bernoulli_(0.5) + x.clone().bernoulli_(x), 1,
        0.625),
    "exponential": (lambda x: x.clone().exponential_(2), 0.5, 0.25),
    "randint": (lambda x: torch.randint(4, x.shape) + torch.randint(-3, 1, x.shape), 0, 2.5),
    "randint_like": (lambda x: torch.randint_like(x, 4) + torch.randint_like(x, -3, 1), 0, 2.5),
    "randperm": (lambda x: (torch.randperm(len(x)) - torch.arange(len(x))) / len(x), 0, 1 / 6),
    "dropout": (lambda x: F.dropout(x * 4, 0.2), 1, 0.25),
    "dropout in attention": (lambda x: F.scaled_dot_product_attention(
        *[x.view(-1, 1, 1, 1) * 4] * 3, x[:1].view(1, 1) > 0, 0.2), 1, 0.25),
    "dropout of channels": (lambda x: F.dropout1d(x.view(-1, 1) * 4, 0.2), 1, 0.25),
}

# Some words of the reason, a function and its inputs.
REFUSED = [
    ("no such operator", torch.lgamma, unit(2)),
    ("divides by 0", lambda x: x % 0, ints(0, 9, 2)),
    ("complex", lambda x: x * 1j, real(2)),
    ("9 axes", torch.exp, real(*[1] * 9)),
    ("sparse", lambda i, w: F.embedding(i, w, sparse=True), ints(0, 2, 2), real(2, 2)),
    ("frequency", lambda i, w: F.embedding(i, w, scale_grad_by_freq=True), ints(0, 2, 2),
        real(2, 2)),
    ("maxima", lambda i, w: F.embedding_bag(i, w, mode="max"), ints(0, 2, 2, 2), real(2, 2)),
    ("how much of a mask", lambda x, m: put(x, m, x), real(2), torch.ones(2).bool()),
    ("may reach", lambda x: x[:2].as_strided([3], [1]), real(4)),
    ("start of memory", lambda x: x.as_strided([2], [1], 0), real(4)[1:]),
    ("epsilon is -0.5", lambda x: F.layer_norm(x, [2], eps=-0.5), real(2)),
    ("saves for", lambda x: torch.native_layer_norm(x, [2], None, None, 0.1), real(2)),
    ("torch.int64", lambda x: F.avg_pool2d(x, 2), ints(0, 9, 1, 2, 2)),
    ("empty", lambda x: F.max_pool2d(x, 2), real(0, 1, 2, 2)),
    ("order is -1", lambda x: x.norm(-1), real(2)),
    ("views torch.float64 as", lambda x: x.view(f32), real(2).detach()),
    ("no such operator", lambda x, g: F.grid_sample(x, g, padding_mode="border",
            align_corners=True), real(1, 1, 2, 2), real(1, 2, 2, 2)),
]
# fmt: on


def split(f, *args):
    """The function of the tensors among the arguments, and those."""
    tensors = [x for x in args if isinstance(x, torch.Tensor)]

    def of_tensors(*given):
        rest = iter(given)
        return f(*(next(rest) if isinstance(x, torch.Tensor) else x for x in args))

    return of_tensors, [x.detach().requires_grad_(x.requires_grad) for x in tensors]


@cache
def graph_of_case(name):
    return trace(*split(*CASES[name]))


@cache
def graph_of_draw(name):
    return trace(DRAWS[name][0], [torch.empty(20_000)])


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    graph = graph_of_case(name)
    assert not refusals(graph)
    assert not is_random(graph)
    check(*split(*CASES[name]), graph)


@pytest.mark.parametrize("name", LOOPS)
def test_unrolled_loops(name):
    count, *case = LOOPS[name]
    graph = trace(*split(*case))
    assert len(list(find_loops(graph.graph))) == count
    check(*split(*case), graph)


@pytest.mark.parametrize("name", DRAWS)
def test_distributions(name):
    _, mean, variance = DRAWS[name]
    graph, x = graph_of_draw(name), to_cotan([torch.full([20_000], 0.25)])
    assert is_random(graph)
    first, again, other = (to_torch(evaluate(graph, x, cotan.random.key(k)))[0] for k in (1, 1, 2))
    assert first.double().mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / 20_000))
    assert first.double().var() == pytest.approx(variance, rel=0.08)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    "name", ["attention to nothing", "scatter", "binary losses", "weight norm"]
)
def test_second_derivatives(name):
    """Rules with a gradient of their own, or where PyTorch's is no reference."""
    distinct = lambda x, v: x.scatter(0, torch.tensor([2, 0]), v).sin(), real(3), real(2)
    f, inputs = split(*(distinct if name == "scatter" else CASES[name]))
    assert torch.autograd.gradgradcheck(torch.compile(f, backend=backend), inputs, fast_mode=True)


def test_each_step_of_a_loop_draws_anew():
    def f(x):
        masks = []
        for _ in range(20):
            masks.append(F.dropout(torch.ones_like(x)))
            x = x @ masks[-1]
        return torch.stack(masks), x

    x = [torch.ones(8, 8)]
    graph = trace(f, x)
    assert list(find_loops(graph.graph))
    masks, y = to_torch(evaluate(graph, to_cotan(x), cotan.random.key(0)))
    assert len(masks.unique(dim=0)) == 20
    torch.testing.assert_close(y, torch.linalg.multi_dot([*x, *masks]))


@pytest.mark.parametrize(("words", "case"), [(words, case) for words, *case in REFUSED])
def test_refusals(words, case):
    assert words in " ".join(refusals(trace(*split(*case))).values())


@pytest.mark.parametrize(
    ("words", "f"),
    [
        ("division by zero", lambda x: x // (x - x)),
        ("index 2", lambda x: x[x + 1]),
        ("index -1", lambda x: x.gather(0, -x)),
        ("smaller than num_classes", lambda x: F.one_hot(x, 1)),
    ],
)
def test_what_is_an_error_in_pytorch_is_one_here(words, f):
    x = [torch.tensor([0, 1])]
    with pytest.raises((RuntimeError, IndexError)):
        f(*x)
    graph = trace(f, x)
    with pytest.raises(cotan.OutOfRangeError, match=words):
        cotan.jit(lambda given: evaluate(graph, given, None))(to_cotan(x))


@pytest.mark.parametrize(
    ("case", "fused"),
    [
        (CASES["batch norm"], "layer_norm"),
        (CASES["cross entropy"], "cross_entropy"),
        (CASES["attention with a learnt mask"], "attention"),
        (module(nn.TransformerEncoderLayer(4, 2, 8), real(3, 2, 4, dtype=f32)), "attention"),
    ],
)
def test_operators_stay_whole(case, fused):
    f, inputs = split(*case)
    graph = trace(f, inputs)
    report = cotan.explain(partial(evaluate, graph), to_cotan(inputs), cotan.random.key(0))
    assert fused in report.partition("Fused operators")[2].partition("Rules")[0].split()


def test_every_rule_has_a_case():
    graphs = [*map(graph_of_case, CASES), *map(graph_of_draw, DRAWS)]
    used = {str(node.target) for graph in graphs for node in calls(graph)}
    assert not set(RULES) - used, sorted(set(RULES) - used)


def test_every_decomposition_has_a_case():
    with torch.profiler.profile() as profile:
        for case in CASES.values():
            f, inputs = split(*case)
            f(*inputs)
    ran = {event.name for event in profile.events()}
    assert {op._schema.name for op in decompositions()} - ran == set()
