"""Holds one small adapter for each family of batched simulators that has habits of its own.

An adapter gives Gymnasium's interface for vector envs. None imports its package unless it is used.
"""

from typing import Any

from .adapter import Adapter
from .maniskill import ManiSkill
from .mjlab import Mjlab
from .pufferlib import PufferLib
from .rsl_rl import RslRl
from .stable_baselines import StableBaselines
from .vmas import Vmas

FAMILIES = (StableBaselines, Vmas, PufferLib, ManiSkill, Mjlab, RslRl)


def adapted(env: Any) -> Any:
    """Returns the simulator in its family's adapter, or as it is if it is of no known family."""
    if isinstance(env, Adapter):
        return env
    for family in FAMILIES:
        if family.takes(env):
            return family(env)
    return env
