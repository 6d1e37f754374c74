"""Trains Stable-Baselines3's SAC with its defaults on one core, for report.py --beside.

    python scripts/baseline.py sb3.csv -env HalfCheetah-v4 Ant-v4 -seed 0 1 2 -frames 100000

It is evaluated on the episodes that sackit gets with the same seed, and its seconds leave the
evaluations out, like those of --clock train. It needs stable-baselines3.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from agents import command
from agents.collect.group import LocalGroup
from agents.config import flags, values
from agents.envs.make import make_env
from agents.envs.recipe import Recipe
from agents.errors import UserError, import_extra
from agents.records.atomic import refuse_to_overwrite, write_text
from agents.train.evaluation import Evaluator
from scripts.reporting.tables import comma_separated


def stable_baselines(env: str, seed: int, episodes: int, **options: Any) -> tuple[Any, Evaluator]:
    library = import_extra("stable_baselines3", "The baseline", "stable-baselines3")
    made = make_env(env, {})[0]
    spaces = made.observation_space, made.action_space
    if not all(isinstance(space, Box) and len(space.shape) == 1 for space in spaces):
        raise UserError(f"The baseline needs flat Box spaces, which {env} lacks. Leave it out.")
    model = library.SAC("MlpPolicy", made, seed=seed, device="cpu", **options)

    def act(observations: np.ndarray) -> np.ndarray:
        return model.policy.scale_action(model.predict(observations, deterministic=True)[0])

    return model, Evaluator(LocalGroup(Recipe(env)), act, seed, episodes)


def curve(model: Any, evaluator: Evaluator, frames: int, every: int) -> Iterator[dict[str, float]]:
    seconds = 0.0
    for frame in [*range(0, frames, every), frames]:
        start = time.perf_counter()
        model.learn(frame - model.num_timesteps, reset_num_timesteps=False)
        seconds += time.perf_counter() - start
        yield {"frame": frame, "seconds": seconds, "return": statistics.fmean(evaluator() or [])}


def baseline(argv: list[str]) -> None:
    parser = flags.ScriptParser("baseline.py OUT.csv -env ID... [flags]", __doc__)
    parser.add("out", parse=Path, help="a new file, which gets a row for each evaluation")
    parser.add("-env", parse=values.name, nargs="+", required=True, help="with Box spaces")
    parser.add("-seed", parse=values.count(0), nargs="+", default=[0], help="a run for each")
    parser.add("-frames", parse=values.count(0), default=100_000, help="of each run")
    parser.add("-eval_every", parse=values.count(1), default=10_000, help="frames")
    parser.add("-eval_runs", parse=values.count(1), default=20, help="episodes")
    args = parser.only(argv)
    refuse_to_overwrite(args.out)
    torch.set_num_threads(1)
    rows = []
    for env, seed in product(args.env, args.seed):
        model, evaluator = stable_baselines(env, seed, args.eval_runs)
        for point in curve(model, evaluator, args.frames, args.eval_every):
            rows.append({"env": env, "variant": "Stable-Baselines3", "seed": seed} | point)
            write_text(args.out, comma_separated(rows))
            print(f"{env}, seed {seed}, frame {point['frame']}: {point['return']:.1f}", flush=True)


def main() -> int:
    return command.exit_status(partial(baseline, sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
