"""Acting is done in eval mode, so dropout is off and BatchNorm uses what it has learned.

Needs no sibling file.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def acting(network: nn.Module) -> Iterator[None]:
    """Runs the block in eval mode without gradients, and then restores each layer's own mode."""
    modes = [(layer, layer.training) for layer in network.modules()]
    try:
        network.eval()
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training
