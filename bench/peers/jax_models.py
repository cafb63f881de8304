"""The benchmark's models in JAX, as torch_models.py defines them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Arrays in nested lists and tuples.
Tree = Any

RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Workload:
    parameters: Tree
    inputs: Array
    targets: Array | None
    loss: Callable[[Tree, Array, Array | None], Array]


def normal(*shape: int) -> Array:
    return jnp.asarray(RNG.standard_normal(shape, np.float32), float)


def labels(classes: int, *shape: int) -> Array:
    return jnp.asarray(RNG.integers(classes, size=shape, dtype=np.int32))


def new_linear(inputs: int, outputs: int) -> Tree:
    return normal(inputs, outputs) * (3 * inputs) ** -0.5, jnp.zeros(outputs)


def new_perceptron(*widths: int) -> Tree:
    return [new_linear(inputs, outputs) for inputs, outputs in pairwise(widths)]


def new_norm(width: int) -> Tree:
    return jnp.ones(width), jnp.zeros(width)


def new_conv_norm(inputs: int, outputs: int, size: int) -> Tree:
    return normal(size, size, inputs, outputs) * (size * size * inputs) ** -0.5, new_norm(outputs)


def linear(parameters: Tree, x: Array) -> Array:
    weight, bias = parameters
    return x @ weight + bias


def perceptron(activation: Callable[[Array], Array], layers: Tree, x: Array) -> Array:
    for layer in layers[:-1]:
        x = activation(linear(layer, x))
    return linear(layers[-1], x)


def norm(parameters: Tree, x: Array, axes: tuple[int, ...] = (-1,)) -> Array:
    gain, bias = parameters
    scale = jax.lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)
    return (x - x.mean(axes, keepdims=True)) * scale * gain + bias


def conv_norm(parameters: Tree, x: Array, stride: int) -> Array:
    kernel, affine = parameters
    padding = [(kernel.shape[0] // 2,) * 2] * 2
    layout = ("NHWC", "HWIO", "NHWC")
    y = jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout)
    return norm(affine, y, (0, 1, 2))


def cross_entropy(logits: Array, targets: Array) -> Array:
    chosen = jnp.take_along_axis(logits, targets[..., None], -1)[..., 0]
    return jnp.mean(jax.nn.logsumexp(logits, -1) - chosen)


def tiny_loss(layers: Tree, x: Array, targets: Array) -> Array:
    return jnp.mean((perceptron(jnp.tanh, layers, x) - targets) ** 2)


def mlp_loss(layers: Tree, x: Array, targets: Array) -> Array:
    return cross_entropy(perceptron(jax.nn.relu, layers, x), targets)


def rnn_loss(parameters: Tree, sequence: Array, targets: Array) -> Array:
    gates, out = parameters

    def cell(state: Tree, x: Array) -> tuple[Tree, None]:
        h, c = state
        i, f, g, o = jnp.split(linear(gates, jnp.concatenate([x, h], 1)), 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    zeros = jnp.zeros((sequence.shape[1], out[0].shape[0]))
    (h, _), _ = jax.lax.scan(cell, (zeros, zeros), sequence)
    return cross_entropy(linear(out, h), targets)


def burgers_residual(layers: Tree, points: Array, _: Array | None) -> Array:
    def u(at: Array) -> Array:
        return perceptron(jnp.tanh, layers, at)[:, 0]

    gradient = jax.grad(lambda at: u(at).sum())
    du, ddu = gradient(points), jax.grad(lambda at: gradient(at)[:, 0].sum())(points)
    return jnp.mean((du[:, 1] + u(points) * du[:, 0] - 0.01 * ddu[:, 0]) ** 2)


def resnet_loss(parameters: Tree, images: Array, targets: Array) -> Array:
    stem, blocks, out = parameters
    x = jax.nn.relu(conv_norm(stem, images, 1))
    for first, second, skip in blocks:
        stride = 2 if skip else 1
        main = conv_norm(second, jax.nn.relu(conv_norm(first, x, stride)), 1)
        x = jax.nn.relu(main + (conv_norm(skip, x, stride) if skip else x))
    return cross_entropy(linear(out, x.mean((1, 2))), targets)


def transformer_loss(heads: int, parameters: Tree, ids: Array, targets: Array) -> Array:
    embedding, positions, blocks, last_norm = parameters
    x = embedding[ids] + positions
    for attention_norm, qkv, out, feed_norm, up, down in blocks:
        projected = linear(qkv, norm(attention_norm, x)).reshape(*ids.shape, 3, heads, -1)
        q, k, v = jnp.moveaxis(projected, 2, 0)
        x = x + linear(out, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
        x = x + linear(down, jax.nn.gelu(linear(up, norm(feed_norm, x))))
    return cross_entropy(norm(last_norm, x) @ embedding.T, targets)


def tiny() -> Workload:
    return Workload(new_perceptron(16, 64, 64, 4), normal(8, 16), normal(8, 4), tiny_loss)


def mlp() -> Workload:
    return Workload(new_perceptron(784, 512, 512, 10), normal(128, 784), labels(10, 128), mlp_loss)


def rnn() -> Workload:
    parameters = [new_linear(32 + 128, 4 * 128), new_linear(128, 10)]
    return Workload(parameters, normal(64, 16, 32), labels(10, 16), rnn_loss)


def pinn() -> Workload:
    return Workload(new_perceptron(2, 32, 32, 32, 32, 1), normal(2048, 2), None, burgers_residual)


def resnet() -> Workload:
    blocks = [
        (new_conv_norm(i, o, 3), new_conv_norm(o, o, 3), new_conv_norm(i, o, 1) if o > i else None)
        for i, o in pairwise((16, 16, 16, 16, 32, 32, 32, 64, 64, 64))
    ]
    parameters = [new_conv_norm(3, 16, 3), blocks, new_linear(64, 10)]
    return Workload(parameters, normal(64, 32, 32, 3), labels(10, 64), resnet_loss)


def language_model(vocabulary: int, width: int, heads: int, layers: int, batch: int) -> Workload:
    tokens = 128
    blocks = [
        (
            *(new_norm(width), new_linear(width, 3 * width), new_linear(width, width)),
            *(new_norm(width), new_linear(width, 4 * width), new_linear(4 * width, width)),
        )
        for _ in range(layers)
    ]
    embedding, positions = normal(vocabulary, width) * 0.02, normal(tokens, width) * 0.02
    ids, targets = labels(vocabulary, batch, tokens), labels(vocabulary, batch, tokens)
    parameters = [embedding, positions, blocks, new_norm(width)]
    return Workload(parameters, ids, targets, partial(transformer_loss, heads))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "tiny": tiny,
    "mlp": mlp,
    "rnn": rnn,
    "pinn": pinn,
    "resnet": resnet,
    "gpt": lambda: language_model(256, width=256, heads=4, layers=4, batch=8),
    "gpt82m": lambda: language_model(50257, width=768, heads=12, layers=6, batch=4),
}
