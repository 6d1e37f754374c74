"""The suites that judge --preset fast as a controller. They train, and so take about an hour."""

import math
import statistics
import tempfile
from collections.abc import Callable
from typing import Any

from agents.envs.wrappers import ActionRepeat

from .guises import GUISES, FineSteps, Guise, Lumps
from .plant_envs import EPISODES, MOTORS, PROCESSES, Act, Env, Plant, cost, linear_plant
from .race import Race
from .suites import lacks

SEEDS = range(5)
UNTOUCHED = range(100, 120)  # seeds of linear plants. Tune on those below 100.
GUISE_FRAMES = 5000  # for the plain task, and twice as many for a guise
NAMED_REPEATS: dict[object, int] = {Lumps: 4, FineSteps: 10}  # as the run's warning names them


def trained(make: Callable[[], Env], seconds: float = math.inf, **flags: Any) -> tuple[Act, float]:
    """Trains for so many seconds at most. Returns the policy, and the seconds that it took."""
    import run

    times = []

    def is_time_up(row: dict[str, float]) -> bool:
        times.append(row["train_s"])
        return row["train_s"] >= seconds

    flags = {"eval_runs": 1, "threads": 1, "quiet": True, "vector": "sync"} | flags
    with tempfile.TemporaryDirectory() as runs:
        folder = run.train(env=make, runs_dir=runs, callback=is_time_up, **flags)
        return run.load_policy(folder).act, times[-1]


def cost_of_fast(plant: Plant, seed: int, **flags: Any) -> tuple[float, float]:
    """Also returns the seconds of training."""
    act, seconds = trained(plant.make, preset="fast", frames=plant.frames, seed=seed, **flags)
    return cost(plant.make(), lambda env: act), seconds


def cost_of_plain(plant: Plant, seed: int, seconds: float) -> float:
    """With the default flags, stopped once it has trained for that long."""
    act, _ = trained(plant.make, seconds, seed=seed, eval_every=250)
    return cost(plant.make(), lambda env: act)


def linear(race: Race) -> None:
    """The cost of --preset fast on random linear plants, over that of the Riccati controller."""
    if lacks("linear", {"scipy": "scipy"}):
        return
    title, medians = "Linear plants at 15,000 frames", []
    for number in UNTOUCHED:
        plant = linear_plant(number)
        best = cost(plant.make(), plant.classical())
        ratios = [cost_of_fast(plant, seed)[0] / best for seed in SEEDS]
        race.report(title, f"plant {number}", ratios, "x")
        medians.append(statistics.median(ratios))
    race.report(title, "  all plants", medians, "x")
    race.report(title, "  the worst", [max(medians)], "x")


def simulated(race: Race) -> None:
    """The same on motors and chemical processes, over a PI controller and beside plain SAC."""
    plants = {} if lacks("motors", {"gym_electric_motor": "gym-electric-motor"}) else MOTORS
    plants = plants | ({} if lacks("processes", {"pcgym": "pcgym"}) else PROCESSES)
    for name, plant in plants.items():
        classical = cost(plant.make(), plant.classical())
        fast, plain = [], []
        for seed in SEEDS:
            own, seconds = cost_of_fast(plant, seed)
            fast.append(own / classical)
            plain.append(cost_of_plain(plant, seed, seconds) / classical)
        race.report(f"{name}, cost over a PI controller's", "--preset fast", fast, "x")
        race.report(f"{name}, cost over a PI controller's", "plain SAC in equal time", plain, "x")


def true_return(make: Callable[[], Guise], seed: int, **flags: Any) -> float:
    frames = GUISE_FRAMES if make is Guise else 2 * GUISE_FRAMES
    act, _ = trained(make, preset="fast", frames=frames, seed=seed, **flags)
    env, returns = make(), []
    repeating = ActionRepeat(env, flags.get("action_repeat", 1))
    for episode in range(EPISODES):
        cost(repeating, lambda env: act, episodes=1, seed=episode)
        returns.append(env.true_return)
    return statistics.fmean(returns)


def guises(race: Race) -> None:
    """Pendulum with offsets, glitches and other units, at twice the plain task's frames."""
    for name, make in GUISES.items():
        race.report("Pendulum's return", name, [true_return(make, seed) for seed in SEEDS], "")
        if repeat := NAMED_REPEATS.get(make):
            returns = [true_return(make, seed, action_repeat=repeat) for seed in SEEDS]
            race.report("Pendulum's return", f"  with --action_repeat {repeat}", returns, "")


def plants(race: Race) -> None:
    """The suites linear, simulated and guises."""
    for suite in (linear, simulated, guises):
        suite(race)
