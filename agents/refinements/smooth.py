"""A loss on the change of the mean action from one step to the next (CAPS, arXiv 2012.06644).

This is the paper's temporal term, with the absolute change of each action. It removes jitter that
earns nothing, such as that from noisy readings.
Copy it into a folder with ../protocols.py, keeping their relative places inside that folder.
"""

from typing import Any

from torch import Tensor

from ..protocols import Batch


class Smoothness:
    def __init__(self, weight: float, continuous: int) -> None:
        """Only the first `continuous` numbers of an action count towards the loss."""
        self.weight = weight
        self.continuous = continuous

    def actor_loss(self, learner: Any, batch: Batch, policy: Any) -> Tensor:
        following = learner.actor(batch.next_observations.detach())
        changes = (following.mode() - policy.mode())[:, : self.continuous].abs()
        goes_on = batch.discounts > 0  # or else no action follows
        return self.weight * goes_on * changes.mean(dim=1, keepdim=True)
