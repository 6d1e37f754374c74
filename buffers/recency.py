"""Replay that favours recent transitions, and still reaches the oldest.

A transition's age is N * u^power, where N transitions are stored and u is uniform in [0, 1). A
power of 1 is uniform replay. With 2, the newest quarter gives half of each batch. The critics then
spend more of their effort where the present policy goes. It wraps a buffer without priorities.
Copy it into a folder with uniform.py.
"""

from typing import Any

import numpy as np

from .uniform import Sample, UniformReplay, Wrapper


class RecencyReplay(Wrapper):
    def __init__(self, replay: UniformReplay, power: float = 2.0) -> None:
        super().__init__(replay)
        self.power = power

    def sample(self, batch_size: int, progress: float = 0.0) -> Sample:
        replay = self.replay
        ages = (len(replay) * replay.rng.random(batch_size) ** self.power).astype(int)
        indices = (replay.added - 1 - ages) % replay.capacity
        return replay.gather(indices, np.ones(batch_size, np.float32))

    def state(self) -> dict[str, Any]:
        return self.replay.state()

    def load_state(self, state: dict[str, Any]) -> None:
        self.replay.load_state(state)
