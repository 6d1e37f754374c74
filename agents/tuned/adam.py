"""Adam as one call of torch's fused kernel, with no Python logic for a tape to miss.

It has the default betas and epsilon of `torch.optim.Adam`, and the same `state`.
Needs no sibling file.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

# A dead unit's moments decay into denormal numbers, which many CPUs process very slowly. This
# much weight decay keeps them normal for free, and is too small to move a float32 weight.
DENORMAL_GUARD = 1e-13


class FusedAdam:
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.lr, self.weight_decay = lr, weight_decay or DENORMAL_GUARD
        self.steps = torch.zeros(())
        self.state = {
            parameter: {
                "step": self.steps,
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for parameter in parameters
        }

    def zero_grad(self) -> None:
        for parameter in self.state:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        rows = [
            (parameter, parameter.grad, state["exp_avg"], state["exp_avg_sq"], self.steps)
            for parameter, state in self.state.items()
            if parameter.grad is not None
        ]
        parameters, gradients, means, squares, steps = zip(*rows, strict=True)
        self.steps += 1
        torch._fused_adam_(
            parameters, gradients, means, squares, (), steps,
            lr=self.lr, beta1=0.9, beta2=0.999, weight_decay=self.weight_decay, eps=1e-8,
            amsgrad=False, maximize=False,
        )  # fmt: skip
