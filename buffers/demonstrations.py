"""Draws a fixed share of each batch from demonstrations (as RLPD does, arXiv 2302.02948).

It wraps another buffer. The demonstrations lie in a second one, where nothing overwrites them,
and are drawn uniformly whatever the first does.
Copy it into a folder with uniform.py.
"""

from typing import Any

import numpy as np

from .uniform import Sample, Wrapper


class WithDemonstrations(Wrapper):
    def __init__(self, replay: Any, shown: Any, share: float, rng: np.random.Generator) -> None:
        """`shown` is the buffer of demonstrations, which draws from `rng`."""
        super().__init__(replay)
        self.shown = shown
        self.share = share
        self.rng = rng

    def sample(self, batch_size: int, progress: float = 0.0) -> Sample:
        """Returns a batch that ends with the demonstrations, each of which has the index -1."""
        count = min(max(1, round(self.share * batch_size)), batch_size - 1)
        own = self.replay.sample(batch_size - count, progress)
        if not count:
            return own
        shown = self.shown.sample(count)._replace(indices=np.full(count, -1))
        fields = [np.concatenate(pair) for pair in zip(own, shown, strict=True)]
        return Sample(*fields)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        own = indices >= 0
        self.replay.update_priorities(indices[own], np.asarray(td_errors)[own])

    def state(self) -> dict[str, Any]:
        return self.replay.state() | {"demonstrations": self.rng.bit_generator.state}

    def load_state(self, state: dict[str, Any]) -> None:
        self.replay.load_state(state)
        self.rng.bit_generator.state = state["demonstrations"]
