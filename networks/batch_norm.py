"""Batch normalisation for a trunk, as in CrossQ (arXiv 1902.05605) and XQC (arXiv 2509.25174).

It is applied to the inputs, and after each dense layer, before its ReLU. Unlike torch's layer it
has statistics for each member of `[members, batch, width]`.
Copy it into a folder with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import after_each_dense

MOMENTUM = 0.01
EPSILON = 1e-5


class BatchNorm(nn.Module):
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        """`shape` is that of its input, with 1 for the batch."""
        super().__init__()
        self.weight = nn.Parameter(torch.ones(shape))
        self.bias = nn.Parameter(torch.zeros(shape))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return self.rescale(inputs - self.mean, self.variance)
        mean = inputs.mean(dim=-2, keepdim=True)
        centred = inputs - mean
        variance = centred.square().mean(dim=-2, keepdim=True)
        self.mean.lerp_(mean.detach(), MOMENTUM)
        self.variance.lerp_(variance.detach(), MOMENTUM)
        return self.rescale(centred, variance)

    def rescale(self, centred: Tensor, variance: Tensor) -> Tensor:
        return centred * (self.weight * (variance + EPSILON).rsqrt()) + self.bias


def with_batch_norm(trunk: nn.Module, inputs: int) -> nn.Module:
    return nn.Sequential(BatchNorm((1, inputs)), after_each_dense(trunk, BatchNorm))
