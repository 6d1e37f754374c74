"""Exploration that persists: the same random numbers are used for several steps in a row.

The policy still answers each new observation; only its noise is held. A hold of k steps is drawn
with probability 1/k^2, so every time scale up to the longest gets a like share of the steps.
It hands out seeds, and so works with any policy. Needs no sibling file.
"""

import numpy as np


class HeldNoise:
    def __init__(self, policy_hold: int, warmup_hold: int = 1) -> None:
        """These are the longest holds of the policy's noise, and of random actions."""
        self.policy_hold = policy_hold
        self.warmup_hold = warmup_hold
        self.seed = 0
        self.left = 0  # steps for which the seed holds

    def next_seed(self, rng: np.random.Generator, is_warming_up: bool = False) -> int | None:
        """Returns the seed of this step's noise, or None if this part of the run holds none."""
        longest = self.warmup_hold if is_warming_up else self.policy_hold
        if longest == 1:
            return None
        while not 0 < self.left <= longest:
            self.seed = int(rng.integers(2**31))
            self.left = int(rng.zipf(2))
        self.left -= 1
        return self.seed
