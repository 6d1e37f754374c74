"""Under an action mask, the entropy to hold follows the number of legal actions.

A target made for all actions may be out of reach, and the temperature would then grow without
bound.
Copy it into a folder with ../protocols.py and ../temperature.py, keeping their relative places
inside that folder.
"""

from collections.abc import Sequence

import torch

from ..protocols import Batch
from ..temperature import Temperature


class LegalEntropy:
    def __init__(
        self, temperature: Temperature, mask: tuple[int, int], options: Sequence[int], share: float
    ) -> None:
        """`mask` is where the action mask starts and ends in an observation.

        The target is `share` times the largest entropy that the legal actions allow.
        """
        self.mask = mask
        self.options = list(options)
        self.share = share
        if not isinstance(temperature.target_entropy, torch.Tensor):
            temperature.target_entropy = torch.zeros_like(temperature.log_value)
        self.target = temperature.target_entropy

    def __call__(self, batch: Batch) -> Batch:
        start, end = self.mask
        legal = batch.observations.view(torch.float32)[:, start:end] > 0
        legal_by_choice = legal.float().split(self.options, dim=-1)
        counts = torch.stack([part.sum(dim=-1) for part in legal_by_choice])
        target = self.share * counts.clamp(min=1).log().sum(dim=0).mean()
        self.target.view(-1)[-1].copy_(target)  # of mixed actions' two, the second is the discrete
        return batch
