"""Scales each row of a trunk's layers to a root mean square of 1 (RMSNorm, arXiv 1910.07467).

It comes after each dense layer, before its ReLU. Unlike BatchNorm it treats each row alone, so it
needs no joint batch, and no statistics of features that an encoder has yet to learn.
Copy it into a folder with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import after_each_dense


class RMSNorm(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        """`shape` is that of its input, with 1 for the batch."""
        super().__init__()
        self.weight = nn.Parameter(torch.ones(shape))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * (inputs.square().mean(dim=-1, keepdim=True) + 1e-6).rsqrt() * self.weight


def with_rms_norm(trunk: nn.Module) -> nn.Module:
    return after_each_dense(trunk, RMSNorm)
