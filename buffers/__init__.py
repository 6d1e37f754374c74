"""Replay buffers and n-step returns. They need only numpy, except for on_device.py."""

from .demonstrations import WithDemonstrations
from .ere import RecentReplay
from .her import HindsightWindow
from .lap import LossAdjustedReplay
from .n_step import NStep, VectorNStep
from .per import PrioritizedReplay
from .recency import RecencyReplay
from .storage import ImageReplay
from .sum_tree import SumTree
from .uniform import Sample, UniformReplay
from .windows import Links, WindowReplay, learned_steps

__all__ = [
    "HindsightWindow",
    "ImageReplay",
    "Links",
    "LossAdjustedReplay",
    "NStep",
    "PrioritizedReplay",
    "RecencyReplay",
    "RecentReplay",
    "Sample",
    "SumTree",
    "UniformReplay",
    "VectorNStep",
    "WindowReplay",
    "WithDemonstrations",
    "learned_steps",
]
