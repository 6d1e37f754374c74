"""Soft Actor-Critic in PyTorch, with PER, ERE, Munchausen, D2RL, n-step returns and IQN.

    import sackit

    folder = sackit.train(env="Pendulum-v1", preset="fast", frames=8000)
    returns = sackit.evaluate(folder, eval_runs=20)
    policy = sackit.load_policy(folder)
    action = policy.act([1.0, 0.0, 0.0])

`Agent` learns inside a loop of your own. The keywords are the flags that `sackit -h` lists.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .run import Agent, evaluate, load_critics, load_policy, train

__version__ = "0.5.0"
__all__ = ["Agent", "evaluate", "load_critics", "load_policy", "train"]


def __getattr__(name: str) -> Any:
    """Torch takes seconds to import, and neither `sackit -h` nor the env server needs it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.run"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
