"""The price of entropy, fixed or learned (arXiv 1812.05905, section 5).

Copy it into a folder with protocols.py.
"""

import math

import torch
from torch import Tensor

from .protocols import MakeOptimizer


def priced(temperature: Tensor, log_probs: Tensor) -> Tensor:
    """Returns the temperature times `log_probs`, as `[batch, 1]`.

    Mixed actions have a column of `log_probs` for each kind, and these are summed.
    """
    prices = temperature * log_probs
    return prices.sum(dim=-1, keepdim=True) if log_probs.shape[-1] > 1 else prices


class Temperature:
    def __init__(
        self,
        initial: float = 1.0,
        target_entropy: float | Tensor | None = None,
        lr: float = 3e-4,
        optimizer: MakeOptimizer = torch.optim.Adam,
        device: torch.device | str = "cpu",
        least: float = 0.0,
        most: float | None = None,
    ) -> None:
        """The value stays at `initial`, which may be 0, unless there is a `target_entropy` to hold.

        While no reward tells actions apart, that target is met by following the critics' errors.
        A `least` value keeps the policy wide until then. At the `most`, the entropy falls below its
        target, since the noise that it takes would cost too much.
        """
        log_initial = math.log(initial) if initial else -math.inf
        self.log_value = torch.tensor(log_initial, device=device)
        if isinstance(target_entropy, Tensor):  # a value for each kind of action
            self.log_value = self.log_value.expand_as(target_entropy).clone()
        self.target_entropy = target_entropy
        self.least = least
        self.most = most
        self.cap = torch.tensor(most or math.inf, device=device)
        self.optimizer = optimizer([self.log_value], lr=lr)

    def value(self) -> Tensor:
        return self.log_value.exp()

    def update(self, entropy: Tensor) -> None:
        if self.target_entropy is not None:
            # The loss is log_value * (entropy - target), so its gradient is the bracket.
            self.log_value.grad = entropy - self.target_entropy
            self.optimizer.step()
            if self.least:
                self.log_value.clamp_(min=math.log(self.least))
            if self.most is not None:
                self.log_value.clamp_(max=self.cap.log())

    def cool(self, share: float) -> None:
        """Lowers the cap to this share of `most`, but not below `least`."""
        if self.most is not None:
            self.cap.fill_(min(max(self.most * share, self.least, 1e-30), self.most))

    def state_dict(self) -> dict[str, Tensor]:
        return {"": self.log_value}  # stored under the name of the part itself

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.log_value.copy_(state[""])
