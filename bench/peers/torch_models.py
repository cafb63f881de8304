"""The benchmark's models in PyTorch. These are the definitions that the others follow."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

Model = Callable[[Tensor], Tensor]
Loss = Callable[[Model, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Workload:
    model: nn.Module
    inputs: Tensor
    targets: Tensor
    loss: Loss


def labels(classes: int, count: int) -> Tensor:
    return torch.randint(classes, (count,))


def cross_entropy(model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(model(inputs), targets)


def squared_error(model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
    return functional.mse_loss(model(inputs), targets)


def burgers_residual(model: Model, points: Tensor, _: Tensor) -> Tensor:
    """The mean square of u_t + u u_x - 0.01 u_xx, at points (x, t)."""
    u = model(points)
    (du,) = torch.autograd.grad(u.sum(), points, create_graph=True)
    (ddu,) = torch.autograd.grad(du[:, 0].sum(), points, create_graph=True)
    return (du[:, 1] + u[:, 0] * du[:, 0] - 0.01 * ddu[:, 0]).square().mean()


def perceptron(activation: Callable[[], nn.Module], *widths: int) -> nn.Module:
    layers = [layer for i, o in pairwise(widths) for layer in (nn.Linear(i, o), activation())]
    return nn.Sequential(*layers[:-1])


class Recurrent(nn.Module):
    """An LSTM written from elementary operators, which classifies its last state."""

    def __init__(self, inputs: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.gates = nn.Linear(inputs + hidden, 4 * hidden)
        self.out = nn.Linear(hidden, classes)

    def forward(self, sequence: Tensor) -> Tensor:
        h = c = sequence.new_zeros(sequence.shape[1], self.out.in_features)
        for x in sequence.unbind(0):
            i, f, g, o = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return self.out(h)


def conv_norm(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.main = nn.Sequential(
            *conv_norm(inputs, outputs, 3, stride), nn.ReLU(), *conv_norm(outputs, outputs, 3, 1)
        )
        self.skip = nn.Sequential(*(conv_norm(inputs, outputs, 1, stride) if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.main(x) + self.skip(x))


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.feed_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, tokens, _ = x.shape
        qkv = self.qkv(self.attention_norm(x)).view(batch, tokens, 3, self.heads, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).reshape(x.shape))
        return x + self.down(functional.gelu(self.up(self.feed_norm(x)), approximate="tanh"))


class Transformer(nn.Module):
    """A decoder whose output shares the embedding's weights."""

    def __init__(self, vocabulary: int, tokens: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.randn(tokens, width) * 0.02)
        nn.init.normal_(self.embedding.weight, std=0.02)
        self.blocks = nn.Sequential(*[TransformerBlock(width, heads) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.norm(self.blocks(self.embedding(ids) + self.positions))
        return (x @ self.embedding.weight.T).flatten(0, 1)


def tiny() -> Workload:
    model = perceptron(nn.Tanh, 16, 64, 64, 4)
    return Workload(model, torch.randn(8, 16), torch.randn(8, 4), squared_error)


def mlp() -> Workload:
    model = perceptron(nn.ReLU, 784, 512, 512, 10)
    return Workload(model, torch.randn(128, 784), labels(10, 128), cross_entropy)


def rnn() -> Workload:
    return Workload(Recurrent(32, 128, 10), torch.randn(64, 16, 32), labels(10, 16), cross_entropy)


def pinn() -> Workload:
    model = perceptron(nn.Tanh, 2, 32, 32, 32, 32, 1)
    points = torch.rand(2048, 2, requires_grad=True)
    return Workload(model, points, torch.empty(0), burgers_residual)


def resnet() -> Workload:
    widths = (16, 16, 16, 16, 32, 32, 32, 64, 64, 64)
    model = nn.Sequential(
        *conv_norm(3, 16, 3, 1),
        nn.ReLU(),
        *[Residual(inputs, outputs) for inputs, outputs in pairwise(widths)],
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    ).to(memory_format=torch.channels_last)
    images = torch.randn(64, 3, 32, 32).to(memory_format=torch.channels_last)
    return Workload(model, images, labels(10, 64), cross_entropy)


def language_model(vocabulary: int, width: int, heads: int, layers: int, batch: int) -> Workload:
    tokens = 128
    model = Transformer(vocabulary, tokens, width, heads, layers)
    ids = torch.randint(vocabulary, (batch, tokens))
    return Workload(model, ids, labels(vocabulary, batch * tokens), cross_entropy)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "tiny": tiny,
    "mlp": mlp,
    "rnn": rnn,
    "pinn": pinn,
    "resnet": resnet,
    "gpt": lambda: language_model(256, width=256, heads=4, layers=4, batch=8),
    "gpt82m": lambda: language_model(50257, width=768, heads=12, layers=6, batch=4),
}
