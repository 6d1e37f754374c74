"""Layer normalisation (arXiv 1607.06450) before each ReLU of a trunk, with no weights of its own.

It bounds a critic's features, so values cannot run away where there is no data.
Needs no sibling file.
"""

from torch import Tensor, nn


def normalized_relu(hidden: Tensor) -> Tensor:
    return nn.functional.layer_norm(hidden, hidden.shape[-1:]).relu()
