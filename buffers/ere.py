"""Emphasizing recent experience (arXiv 1906.04009): sample from a shrinking window of new data.

It wraps another buffer: ERE picks the window, and that buffer samples inside it.

The window shrinks from `span` transitions, the paper's N: give the buffer's capacity. With 0 it
shrinks from the number stored, and an agent then tends to keep its first gait.
Copy it into a folder with uniform.py.
"""

from typing import Any

from .uniform import Sample, UniformReplay, Wrapper


class RecentReplay(Wrapper):
    def __init__(
        self,
        replay: UniformReplay,
        eta: float = 0.996,
        smallest: int = 2500,
        cycle: int = 1000,
        span: int = 0,
    ) -> None:
        super().__init__(replay)
        self.eta = eta
        self.smallest = smallest
        self.cycle = cycle
        self.span = span
        self.samples = 0

    def window(self, progress: float) -> int:
        """Returns the paper's c_k for the next update. Eta rises to 1, which is no emphasis."""
        if self.span:  # no sooner than in the paper, whose runs are three spans long
            progress = min(progress, self.samples / (3 * self.span))
        eta = self.eta + (1 - self.eta) * progress
        share = eta ** (1000 * (self.samples % self.cycle + 1) / self.cycle)
        span = self.span or len(self)
        size = max(int(span * share), self.smallest)
        return min(len(self), size)

    def sample(self, batch_size: int, progress: float = 0.0) -> Sample:
        sample = self.replay.sample(batch_size, progress, self.window(progress))
        self.samples += 1
        return sample

    def state(self) -> dict[str, Any]:
        return self.replay.state() | {"samples": self.samples}

    def load_state(self, state: dict[str, Any]) -> None:
        self.replay.load_state(state)
        self.samples = state["samples"]
