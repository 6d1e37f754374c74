"""The suites for the presets: time to a score, and what a frame costs."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from itertools import product

from agents.limits import usable_cores
from agents.runners.evaluation import Evaluator

from ..baseline import stable_baselines
from .contenders import WARM_UP, advance
from .milestones import EPISODES, Milestone, report_seeds, time_until
from .race import Entry, Race, column, ratios
from .suites import CHEETAH, PENDULUM, lacks, sackit

SEEDS, SCORE = range(5), -200
MUJOCO = [f"{body}-v4" for body in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid")]


def time_to_score(train: Callable[[int], object], evaluator: Evaluator) -> Milestone:
    return time_until(train, lambda: statistics.fmean(evaluator() or []) >= SCORE)


def ours(seed: int) -> Milestone:
    import run

    given = {"env": PENDULUM, "preset": "fast", "seed": seed, "eval_runs": EPISODES}
    with ExitStack() as stack:
        supervisor = run.build_supervisor(stack, given, run.api.Stop())
        return time_to_score(lambda frames: advance(supervisor, frames), supervisor.evaluator)


def theirs(seed: int) -> Milestone:
    """With the RL Zoo's one change for Pendulum, and evaluated on the same episodes as ours."""
    model, evaluator = stable_baselines(PENDULUM, seed, EPISODES, learning_rate=1e-3)
    return time_to_score(lambda frames: model.learn(frames, reset_num_timesteps=False), evaluator)


def preset(race: Race) -> None:
    """--preset fast beside Stable-Baselines3: time to a score, and frames per second."""
    if lacks("preset", {"stable_baselines3": "stable-baselines3"}):
        return
    title, medians = f"{PENDULUM} to {SCORE}, seeds 0 to {SEEDS[-1]}", []
    results = [(ours(seed), theirs(seed)) for seed in SEEDS]
    for side, name in enumerate(["sackit --preset fast", "Stable-Baselines3, lr 1e-3"]):
        medians.append(report_seeds(race, title, name, (pair[side] for pair in results)))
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


def cost(race: Race) -> None:
    """Each preset's time per frame over that of the default flags, on the MuJoCo tasks."""
    if lacks("cost", {"mujoco": '"gymnasium[mujoco]"'}):
        return
    for env, cores in product(MUJOCO, sorted({1, usable_cores()})):
        flags = f"-env {env} --learning_starts {WARM_UP} --threads {cores}"
        presets = {name: sackit(f"{flags} --preset {name}") for name in ("fast", "strong")}
        laps = race.run({"default": sackit(flags)} | presets)
        title = f"{env}, {cores} of {usable_cores()} cores"
        race.report(title, "default flags", [1e3 / rate for rate in column(laps["default"])], "ms")
        for name in presets:
            race.report(
                title, f"  --preset {name} over it", ratios(laps["default"], laps[name]), "x"
            )
