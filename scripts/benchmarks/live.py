"""The suites for a machine that does not wait. They run by the wall clock."""

import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from .plant_envs import Env, cost
from .race import Entry, Race, column, ratios
from .suites import PENDULUM, lacks

SEEDS = range(3)


class Clock:
    def __init__(self, hertz: float) -> None:
        self.period = 1 / hertz
        self.due = time.perf_counter() + self.period

    def wait(self) -> int:
        """Sleeps until the next tick. Returns the number of ticks that have been missed."""
        missed = max(0, math.ceil((time.perf_counter() - self.due) / self.period))
        self.due += missed * self.period
        time.sleep(max(0, self.due - time.perf_counter()))
        self.due += self.period
        return missed


class ByTheClock(gym.Wrapper[Any, Any, Any, Any]):
    """While an action is late, the world moves on under the one before."""

    def __init__(self, env: Env, hertz: float) -> None:
        super().__init__(env)
        self.hertz = hertz

    def reset(self, **options: Any) -> Any:
        self.held = np.zeros(self.action_space.shape or (), np.float32)
        first = self.env.reset(**options)
        self.clock = Clock(self.hertz)
        return first

    def step(self, action: Any) -> Any:
        for applied in [self.held] * self.clock.wait() + [action]:
            outcome = self.env.step(applied)
            if outcome[2] or outcome[3]:
                break
        self.held = action
        return outcome


@contextmanager
def agent_for(env: Env, **flags: Any) -> Iterator[Any]:
    import run

    spaces = env.observation_space, env.action_space
    limit = env.get_wrapper_attr("_max_episode_steps")
    with (
        tempfile.TemporaryDirectory() as runs,
        run.Agent(*spaces, limit, runs_dir=runs, quiet=True, **flags) as agent,
    ):
        yield agent


def drive(agent: Any, env: Env, until: float, seed: int) -> list[float]:
    """Returns the seconds that `act` and `observe` took in each step."""
    waits = []
    seen, _ = env.reset(seed=1000 + seed)
    while (start := time.perf_counter()) < until:
        action = agent.act(seen)
        acted = time.perf_counter()
        following, reward, terminated, truncated, _ = env.step(action)
        stepped = time.perf_counter()
        agent.observe(seen, action, reward, following, terminated, truncated)
        waits.append(acted - start + time.perf_counter() - stepped)
        seen = env.reset()[0] if terminated or truncated else following
    return waits


def return_after(name: str, seconds: float, seed: int, **flags: Any) -> float:
    """The time includes the agent's start. The env runs at 20 Hz, and is scored without a clock."""
    import run

    env, until = gym.make(name), time.perf_counter() + seconds
    flags = {"preset": "fast", "frames": round(20 * seconds), "seed": seed} | flags
    with agent_for(env, realtime=True, **flags) as agent:
        drive(agent, ByTheClock(env, 20), until, seed)
        agent.close()
        act = run.load_policy(agent.folder).act
    return -cost(env, lambda env: act)


def acting(race: Race) -> None:
    """policy.act at 2x64, beside Stable-Baselines3's predict."""
    if lacks("acting", {"stable_baselines3": "stable-baselines3"}):
        return
    sizes = {"env": PENDULUM, "width": 64}
    laps = race.run({"act": Entry("acting", sizes), "predict": Entry("predicting", sizes)})
    for name, own in laps.items():
        race.report("One action", name, [1e6 / rate for rate in column(own)], "µs")
    race.report("One action", "  act's speed over predict's", ratios(*laps.values()), "x")


def waits(race: Race) -> None:
    """How long a realtime agent with 2x256 networks holds up a loop at 100 Hz."""
    env = gym.make(PENDULUM)
    with agent_for(env, realtime=True, checkpoint_every=1000) as agent:
        own = drive(agent, ByTheClock(env, 100), time.perf_counter() + 100, 0)
    clock, idle = Clock(100), []
    for _ in own:
        clock.wait()
        idle.append(time.perf_counter() - (clock.due - clock.period))
    for title, seconds in {"act and observe": own, "An idle loop wakes late by": idle}.items():
        race.report(title, "median", [1000 * statistics.median(seconds)], "ms")
        race.report(title, "99.9% of steps", [1000 * float(np.quantile(seconds, 0.999))], "ms")
        race.report(title, "longest", [1000 * max(seconds)], "ms")


def realtime(race: Race) -> None:
    """What a realtime agent learns at 20 Hz: Pendulum in 90 s, and HalfCheetah in 15 minutes."""
    tasks = {PENDULUM: 90}
    if not lacks("HalfCheetah", {"mujoco": '"gymnasium[mujoco]"'}):
        tasks["HalfCheetah-v4"] = 900
    for name, seconds in tasks.items():
        returns = [return_after(name, seconds, seed) for seed in SEEDS]
        race.report("At 20 Hz", f"{name} after {seconds} s", returns, "")
