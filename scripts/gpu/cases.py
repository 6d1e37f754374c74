"""The runs that are tried on a GPU, and what must hold for each."""

import csv
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .envs import Cue, CueInPixels, Pendulums


@dataclass
class Case:
    flags: dict[str, Any]
    frames: int  # after which the return must be above the goal
    goal: float


PENDULUM = {"env": "Pendulum-v1"}
FAST = {"preset": "fast"}
ADD_ONS = {"per": 1, "ere": 1, "munchausen": 1, "d2rl": 1, "dist": 1, "n_step": 3}
CASES = {
    "plain": Case(PENDULUM, 8000, -400),
    "add-ons": Case(PENDULUM | ADD_ONS, 8000, -400),
    "fast": Case(PENDULUM | FAST, 6000, -400),
    "strong": Case(PENDULUM | {"preset": "strong", "lap": 1}, 4000, -400),
    "discrete": Case({"env": "CartPole-v1"} | FAST, 8000, 100),
    "memory": Case({"env": Cue, "recurrent": 32} | FAST, 4000, 0.6),
    "pixels": Case({"env": CueInPixels, "per": 1} | FAST, 4000, 0.6),
    "parts": Case(PENDULUM | FAST | {"parts": "scripts.gpu.parts"}, 6000, -400),
    "simulator": Case({"env": Pendulums, "worker": 1024} | FAST, 1024 * 1500, -400),
}
Finding = tuple[bool, str]  # whether it holds, and what was found


class Trial:
    def __init__(self, case: Case, device: str, folder: Path) -> None:
        self.case = case
        self.folder = folder
        self.envs = case.flags.get("worker", 1)
        self.env = case.flags["env"]
        if self.env is Pendulums:
            self.env = partial(Pendulums, device=device)
        self.flags: dict[str, Any] = case.flags | {"env": self.env, "device": device, "threads": 1}

    def train(self, **flags: Any) -> Path:
        import run

        return run.train(runs_dir=self.folder, quiet=True, **self.flags | flags)

    def short(self, steps: int, **flags: Any) -> Path:
        """Learning starts after 50 steps of all envs."""
        frames = {"frames": steps, "learning_starts": 50, "eval_every": 100}
        return self.train(**{name: n * self.envs for name, n in frames.items()} | flags)

    def learns(self) -> Iterator[Finding]:
        import run

        frames, goal = self.case.frames, self.case.goal
        folder = self.train(frames=frames, eval_every=frames, eval_runs=20)
        with (folder / "progress.csv").open() as file:
            score = float(list(csv.DictReader(file))[-1]["eval_return"])
        yield score > goal, f"the return is {score:.4g}, and should be above {goal}"

        env = self.case.flags["env"]
        for number, (device, own_env) in enumerate(
            [("cpu", env), (self.flags["device"], self.env)]
        ):
            export = self.folder / f"{number}.onnx"
            returns = run.evaluate(folder, own_env, device=device, eval_runs=20, quiet=True)
            run.evaluate(folder, own_env, device=device, export=export, quiet=True)
            score = statistics.fmean(returns)
            yield score > goal and export.exists(), f"on {device} it exports and gets {score:.4g}"

    def resumes(self) -> Iterator[Finding]:
        import run

        stopped = self.short(200, callback=lambda row: row["frame"] > 0)
        run.train(env=self.env, resume=stopped, quiet=True)
        if self.envs > 1:  # a simulator starts new episodes, so only a fresh run can repeat
            gap = distance(self.short(200), self.short(200))
            yield gap == 0, f"it resumes, and two runs with one seed differ by {gap:.2g}"
        else:
            gap = distance(stopped, self.short(200))
            yield gap == 0, f"a resumed run differs from an unbroken one by {gap:.2g}"


def distance(first: Path, second: Path) -> float:
    """Returns the sum of the absolute differences between two runs' actors."""
    import run

    weights = [
        torch.nn.utils.parameters_to_vector(run.load_policy(folder).actor.parameters()).detach()
        for folder in (first, second)
    ]
    return float((weights[0] - weights[1]).abs().sum())
