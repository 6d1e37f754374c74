"""Holds each hidden unit's weights at length 1 (arXiv 2407.01800, and XQC, arXiv 2509.25174).

In front of a normalisation layer only their direction matters, so weights that grow would slow
learning down.
Copy it into a folder with dense.py.
"""

import torch
from torch import nn

from .dense import Dense


@torch.no_grad()
def to_unit_norm(network: nn.Module) -> None:
    """Normalises every dense layer in a `trunk`. Call it after each step of the optimiser."""
    for name, layer in network.named_modules():
        if isinstance(layer, Dense) and "trunk" in name.split("."):
            layer.weight.mul_(layer.weight.square().sum(dim=-2, keepdim=True).rsqrt())
