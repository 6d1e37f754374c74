"""Exploration that persists: the same random numbers are used for several steps in a row.

The policy still answers each new observation; only its noise is held. A hold of k steps is drawn
with probability 1/k^2, so every time scale up to the longest gets a like share of the steps.
It hands out seeds, and so works with any policy. Needs no sibling file.
"""

import numpy as np


class HeldNoise:
    def __init__(self, longest: int, only_random: bool = False) -> None:
        """`only_random` leaves the policy's noise alone, and holds just the random actions."""
        self.longest, self.only_random = longest, only_random
        self.seed = self.left = 0

    def next_seed(self, rng: np.random.Generator) -> int:
        while not 0 < self.left <= self.longest:
            self.seed, self.left = int(rng.integers(2**31)), int(rng.zipf(2))
        self.left -= 1
        return self.seed
