"""Checks learning and resuming on a GPU, and measures its speed.

    python scripts/check_gpu.py [--device cuda]

It takes a few minutes, writes to a temporary folder, and exits with 1 if a check fails.
"""

import csv
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import run
from agents import command
from agents.config import flags, values

ADD_ONS = {"per": 1, "ere": 1, "munchausen": 1, "d2rl": 1, "dist": 1, "n_step": 3}


class Points:
    """A simulator in torch, with ManiSkill's habits. A point pays for its distance from 0."""

    single_observation_space = single_action_space = gym.spaces.Box(-1, 1, (4,))
    max_episode_steps = 20

    def __init__(self, num_envs: int = 1, device: str = "cpu") -> None:
        self.num_envs, self.device, self.noise = num_envs, device, torch.Generator(device)

    def reset(self, seed: int | None = None) -> tuple[Tensor, dict[str, Any]]:
        if seed is not None:
            self.noise.manual_seed(seed)
        self.time = 0
        self.at = 2 * torch.rand(self.num_envs, 4, generator=self.noise, device=self.device) - 1
        return self.at, {}

    def step(self, actions: Tensor) -> tuple[Any, ...]:
        self.at, self.time = (self.at + 0.2 * actions).clamp(-1, 1), self.time + 1
        rewards, is_late = -self.at.abs().mean(dim=1), self.time == self.max_episode_steps
        info, never = {"final_obs": self.at} if is_late else {}, rewards > 0
        return self.reset()[0] if is_late else self.at, rewards, never, never | is_late, info


def last_rows(folder: Path) -> list[dict[str, float]]:
    with (folder / "progress.csv").open() as file:
        return [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)][-2:]


def check(argv: list[str]) -> int:
    parser = flags.ScriptParser("check_gpu.py [flags]", str(__doc__))
    parser.add("--device", parse=values.device, default="cuda", help="cuda, cuda:N or mps")
    device, passed = parser.only(argv).device, []
    points = {"env": partial(Points, device=device), "worker": 256, "preset": "fast"}
    pendulum = {"env": "Pendulum-v1", "frames": 8000, "eval_every": 4000}
    learning: list[tuple[str, dict[str, Any], float]] = [
        ("Pendulum, default flags at 2x256", pendulum, -400),
        ("Pendulum, all six add-ons", pendulum | ADD_ONS, -400),
        ("Pendulum, --preset fast", pendulum | {"preset": "fast"}, -400),
        ("256 envs on the device", points | {"frames": 128_000, "eval_every": 64_000}, -2),
    ]
    with tempfile.TemporaryDirectory() as runs:
        train = partial(run.train, device=device, runs_dir=runs, quiet=True)
        for name, options, goal in learning:
            before, end = last_rows(train(eval_runs=20, **options))
            speed = (end["updates"] - before["updates"]) / (end["train_s"] - before["train_s"])
            passed.append(end["eval_return"] > goal)
            print(f"{name}: return {end['eval_return']:.1f} (over {goal}), {speed:.0f} updates/s")
        short: dict[str, Any] = {"env": "Pendulum-v1", "per_beta": 1, "learning_starts": 100}
        whole, half = (train(frames=n, **short, per=1, n_step=3) for n in (300, 200))
        ends = [run.load_policy(f).actor for f in (whole, train(resume=half, frames=300))]
        passed.append(all(map(torch.equal, *(actor.parameters() for actor in ends))))
        print(f"A resumed run ends with the weights of an unbroken one: {passed[-1]}")
    print("passed" if all(passed) else "FAILED")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(command.exit_status(partial(check, sys.argv[1:])))
