"""Fine-tunes in PyTorch, to compare `cotan train` with."""

import itertools
import json

import torch
from support import cotan
from torch import nn


def train(model, data, out, flags):
    """The lines that `cotan train --json` prints."""
    done = cotan(
        "train", model, "--data", data, "--out", out, "--json", *flags.split(), timeout=None
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def fold_norms(module):
    """As the exporters do. A folded weight is another parameter, and trains in another way."""
    for parent in list(module.modules()):
        children = list(parent.named_children())
        for (name, conv), (next_name, norm) in itertools.pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, next_name, nn.Identity())
    return module.requires_grad_()


class Pooled(nn.Module):
    """An encoder under a masked mean."""

    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, ids, mask, types):
        weights = mask[..., None].float()
        return (self.encoder(ids, mask, types) * weights).sum(1) / weights.sum(1)


def descend(body, head, batches, rates, head_factor=1.0, clip=None):
    """AdamW on the cross entropy of head(body(*inputs)), at a rate for each step."""
    groups = [{"params": body.parameters()}, {"params": head.parameters()}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    losses = []
    for rate, (inputs, labels) in zip(rates, batches, strict=False):
        optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = rate, rate * head_factor
        logits = head(body(*inputs))
        loss = nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
        optimizer.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_([*body.parameters(), *head.parameters()], clip)
        optimizer.step()
        losses.append(loss.item())
    return losses
