"""The suite for --preset fast: time to a score, and frames per second, beside Stable-Baselines3."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

import numpy as np

from agents.collectors.group import LocalGroup
from agents.collectors.make import make_env
from agents.collectors.recipe import Recipe
from agents.limits import usable_cores
from agents.runners.evaluation import Evaluator

from .contenders import WARM_UP, advance
from .race import Entry, Race, column, ratios
from .suites import CHEETAH, PENDULUM, sackit

SEEDS, SCORE, EPISODES, EVERY, MOST_FRAMES = range(5), -200, 20, 250, 20_000


def time_to_score(train: Callable[[int], object], evaluator: Evaluator) -> tuple[float, float]:
    """Seconds of training, without the evaluations, and frames. Both are endless for a failure."""
    seconds = 0.0
    for frames in range(EVERY, MOST_FRAMES + 1, EVERY):
        start = time.perf_counter()
        train(EVERY)
        seconds += time.perf_counter() - start
        if statistics.fmean(evaluator() or []) >= SCORE:
            return seconds, frames
    return math.inf, math.inf


def ours(seed: int) -> tuple[float, float]:
    import run

    given = {"env": PENDULUM, "preset": "fast", "seed": seed, "eval_runs": EPISODES}
    with ExitStack() as stack:
        supervisor = run.build_supervisor(stack, given, run.api.Stop())
        return time_to_score(lambda frames: advance(supervisor, frames), supervisor.evaluator)


def theirs(seed: int) -> tuple[float, float]:
    """With the RL Zoo's one change for Pendulum, and evaluated on the same episodes as ours."""
    from stable_baselines3 import SAC

    env = make_env(PENDULUM, {})[0]
    model: Any = SAC("MlpPolicy", env, learning_rate=1e-3, seed=seed, device="cpu")

    def act(observations: np.ndarray) -> np.ndarray:
        return model.policy.scale_action(model.predict(observations, deterministic=True)[0])

    evaluator = Evaluator(LocalGroup(Recipe(PENDULUM)), act, seed, EPISODES)
    return time_to_score(lambda frames: model.learn(frames, reset_num_timesteps=False), evaluator)


def preset(race: Race) -> None:
    """--preset fast beside Stable-Baselines3: time to a score, and frames per second."""
    if not find_spec("stable_baselines3"):
        print("The preset suite is left out. To include it, run: pip install stable-baselines3")
        return
    title, medians = f"{PENDULUM} to {SCORE}, seeds 0 to {SEEDS[-1]}", []
    results = [(ours(seed), theirs(seed)) for seed in SEEDS]
    for side, name in enumerate(["sackit --preset fast", "Stable-Baselines3, lr 1e-3"]):
        seconds, frames = zip(*(pair[side] for pair in results), strict=True)
        race.report(title, name, list(seconds), "s")
        print("    by seed:", ", ".join(map("{:.3g} s at frame {}".format, seconds, frames)))
        medians.append(statistics.median(seconds))
    race.report(title, "  ratio of the medians", [medians[1] / medians[0]], "x")

    sizes = {"env": CHEETAH, "width": 256, "batch": 256}
    laps = race.run({
        "sackit --preset fast": sackit(f"-env {CHEETAH} --preset fast --learning_starts {WARM_UP}"),
        "Stable-Baselines3": Entry("stable_baselines", sizes, usable_cores(), warm_up=96),
    })  # fmt: skip
    title = f"{CHEETAH}, each with its own sizes"
    for name, results_of_laps in laps.items():
        race.report(title, name, column(results_of_laps), "frames/s")
    race.report(title, "  sackit over Stable-Baselines3", ratios(*laps.values()), "x")
