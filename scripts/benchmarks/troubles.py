"""The suite behind docs/troubleshooting.md: runs that learn badly, each beside its cure."""

import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from .live import SEEDS
from .plant_envs import EPISODES, Env
from .race import Race
from .rigs import Delayed, Noisy
from .suites import PENDULUM

SHOWN = ("eval_return", "eval/Q_bias", "eval/saturation", "eval/action_change")


class Trouble(NamedTuple):
    make: Callable[[], Env]
    flags: dict[str, Any]
    cure: dict[str, Any]


def rescaled(*factors: float) -> Env:
    space = gym.spaces.Box(-np.inf, np.inf, (3,))
    scale = np.array(factors, np.float32)
    return gym.wrappers.TransformObservation(gym.make(PENDULUM), lambda seen: seen * scale, space)


FAST = {"preset": "fast"}
TROUBLES = {
    "large units": Trouble(lambda: rescaled(1e4, 1e4, 1e4), {"layer_size": 64}, FAST),
    "no speed sensor": Trouble(lambda: rescaled(1, 1, 0), FAST, {"frame_stack": 3}),
    "a delay": Trouble(lambda: Delayed(gym.make(PENDULUM)), FAST, {"action_history": 3}),
    "noisy readings": Trouble(lambda: Noisy(gym.make(PENDULUM)), FAST, {"smooth": 0.03}),
}


def last_scalars(make: Callable[[], Env], seed: int, flags: dict[str, Any]) -> dict[str, float]:
    import run

    rows: list[dict[str, float]] = []
    usual = {"frames": 12_000, "eval_every": 12_000, "eval_runs": EPISODES, "threads": 1}
    with tempfile.TemporaryDirectory() as runs:
        run.train(
            env=make, seed=seed, runs_dir=runs, quiet=True, callback=rows.append, **usual | flags
        )
    return rows[-1]


def troubles(race: Race) -> None:
    """Pendulum with four common faults: the logs that show each, before and after its cure."""
    for name, trouble in TROUBLES.items():
        for when, flags in {"before": trouble.flags, "after": trouble.flags | trouble.cure}.items():
            runs = [last_scalars(trouble.make, seed, flags) for seed in SEEDS]
            for tag in SHOWN:
                race.report(f"{name}, {when}", tag, [scalars[tag] for scalars in runs], "")
