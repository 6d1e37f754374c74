"""The policy for discrete actions (arXiv 1910.07207).

An action is its index, held as a float in a `[batch, 1]` tensor so that replay stores it like any
other.
Copy it into a folder with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import Dense

ILLEGAL = -1e4  # a logit whose probability is exactly 0, and whose products stay finite


def gumbel_like(log_probs: Tensor, generator: torch.Generator | None) -> Tensor:
    """Returns Gumbel noise. The argmax of log p plus this noise is a draw from p."""
    uniform = torch.rand(log_probs.shape, generator=generator, device=log_probs.device)
    return -(-uniform.clamp(min=1e-20).log()).log()


class Categorical:
    def __init__(self, logits: Tensor) -> None:
        self.log_probs = logits.log_softmax(dim=-1)  # [batch, choices]

    def mode(self) -> Tensor:
        """Returns the action to evaluate with."""
        return self.log_probs.argmax(dim=-1, keepdim=True).float()

    def sample(self, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        scores = self.log_probs + gumbel_like(self.log_probs, generator)
        actions = scores.argmax(dim=-1, keepdim=True).float()
        return actions, self.log_prob(actions)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(-1, actions.long())

    def masked(self, mask: Tensor) -> "Categorical":
        return Categorical(self.log_probs.masked_fill(mask <= 0, ILLEGAL))


class CategoricalActor(nn.Module):
    def __init__(
        self, trunk: nn.Module, width: int, choices: int, generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = Dense(width, choices, None, generator)

    def forward(self, observations: Tensor) -> Categorical:
        return Categorical(self.head(self.trunk(observations)))
