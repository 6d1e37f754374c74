"""The suites for the presets: time to a score, and what a frame costs."""

import math
import statistics
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import product

from agents.config.capacity import usable_cores
from agents.ipc.stop import Stop
from agents.train.evaluation import Evaluator

from ..baseline import stable_baselines
from ..control_suite import PUBLISHED, envs_of, groups_of
from ..reporting import evaluations
from .contenders import WARM_UP, advance
from .race import Entry, Race, column, ratios
from .suites import CHEETAH, PENDULUM, lacks, sackit

EPISODES, EVERY, MOST_FRAMES = 20, 250, 20_000
Milestone = tuple[float, float]  # seconds and frames


def time_until(train: Callable[[int], object], is_good: Callable[[], bool]) -> Milestone:
    """Of training, without the evaluations. Both numbers are endless for a failure."""
    seconds = 0.0
    for frames in range(EVERY, MOST_FRAMES + 1, EVERY):
        start = time.perf_counter()
        train(EVERY)
        seconds += time.perf_counter() - start
        if is_good():
            return seconds, frames
    return math.inf, math.inf


def report_seeds(race: Race, title: str, name: str, results: Iterable[Milestone]) -> float:
    """Returns the median of the seconds."""
    seconds, frames = zip(*results, strict=True)
    race.report(title, name, list(seconds), "s")
    print("    by seed:", ", ".join(map("{:.3g} s at frame {}".format, seconds, frames)))
    return statistics.median(seconds)


SEEDS, SCORE = range(5), -200
MUJOCO = [f"{body}-v4" for body in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid")]


def time_to_score(train: Callable[[int], object], evaluator: Evaluator) -> Milestone:
    return time_until(train, lambda: statistics.fmean(evaluator() or []) >= SCORE)


def ours(seed: int) -> Milestone:
    import run

    given = {"env": PENDULUM, "preset": "fast", "seed": seed, "eval_runs": EPISODES}
    with ExitStack() as stack:
        supervisor = run.session.build_supervisor(run, stack, given, Stop())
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
    """Each preset's time per frame over that of the default flags, on MuJoCo and Control Suite."""
    if lacks("cost", {"mujoco": '"gymnasium[mujoco]"'}):
        return
    envs = list(MUJOCO)
    if not lacks("Control", {"dm_control": "dm_control", "shimmy": "shimmy"}):
        easier = groups_of(envs_of(evaluations.read(PUBLISHED)))["easier"]
        envs += [f"{env} --action_repeat 2" for env in easier]
    for env, cores in product(envs, sorted({1, usable_cores()})):
        flags = f"-env {env} --learning_starts {WARM_UP} --threads {cores}"
        presets = {name: sackit(f"{flags} --preset {name}") for name in ("fast", "strong")}
        laps = race.run({"default": sackit(flags)} | presets)
        title = f"{env}, {cores} of {usable_cores()} cores"
        race.report(title, "default flags", [1e3 / rate for rate in column(laps["default"])], "ms")
        for name in presets:
            race.report(
                title, f"  --preset {name} over it", ratios(laps["default"], laps[name]), "x"
            )
