"""The suites for pixels, goals and demonstrations."""

import io
import os
import statistics
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from typing import Any

import gymnasium as gym
import numpy as np

from agents.collect.tally import facts_of
from agents.config.capacity import usable_cores
from agents.config.flags import parse_command_line
from agents.ipc.stop import Stop

from .contenders import advance
from .preset import EPISODES, Milestone, report_seeds, time_until
from .race import Entry, Race, column, ratios
from .suites import PENDULUM, lacks

SEEDS, PANDA = range(3), "panda_gym:PandaReach-v3"
REACHING = (
    "-layer_size 64 -g 0.95 -lr_a 3e-3 -lr_c 3e-3 -t 0.05 --normalize --initial_alpha 0.03 "
    "--updates 3 --learning_starts 100"
)
THEIR_REACHING: dict[str, dict[str, Any]] = {
    "Stable-Baselines3, the same constants": {
        "learning_rate": 3e-3, "tau": 0.05, "ent_coef": "auto_0.03", "gradient_steps": 3,
        "learning_starts": 100,
    },
    "Stable-Baselines3, one update per frame": {
        "learning_rate": 1e-3, "ent_coef": "auto_0.1", "learning_starts": 300,
    },
}  # fmt: skip
CAR = "MountainCarContinuous-v0"
CLIMBING: dict[str, Any] = {
    "layer_size": 64,
    "lr_a": 1e-3,
    "lr_c": 1e-3,
    "n_step": 3,
    "normalize": True,
}


def pixels(race: Race) -> None:
    """Frames per second from pixels, beside Stable-Baselines3 with the same encoder."""
    extras = {"pygame": '"gymnasium[classic-control]"', "Box2D": '"gymnasium[box2d]"'}
    if lacks("pixels", {"stable_baselines3": "stable-baselines3"} | extras):
        return
    for env, shaping in [(PENDULUM, {"pixels": 84, "frame_stack": 3}), ("CarRacing-v3", {})]:
        flags = " ".join(f"--{name} {value}" for name, value in shaping.items())
        flags = f"-env {env} {flags} -bs 64 -repm 1e4"
        theirs = {"env": env, "shaping": shaping, "batch": 64}
        laps = race.run({
            "sackit": Entry("sackit", {"flags": f"{flags} --encoder nature"}, warm_up=20),
            "Stable-Baselines3": Entry("cnn_policy", theirs, usable_cores(), warm_up=20),
            "sackit, its default encoder": Entry("sackit", {"flags": flags}, warm_up=20),
        }, stretch=3)  # fmt: skip
        title = f"{env} from pixels, Nature encoder, 2x256, batch 64"
        for name, results in laps.items():
            race.report(title, name, column(results), "frames/s")
        race.report(title, "  sackit over Stable-Baselines3", ratios(*list(laps.values())[:2]), "x")


def frames(race: Race) -> None:
    """The memory of 100,000 steps of 3 stacked 84x84 RGB frames, and of saving them."""
    [lap] = Race(1, 0, {}).run({"": Entry("frames", {"steps": 100_000}, warm_up=0)})[""]
    title = "100,000 steps of 3 stacked 84x84 RGB frames, with PER"
    race.report(title, "stored", [lap["stored"] / 1e9], "GB")
    race.report(title, "at the peak of a checkpoint", [lap["peak"] / 1e9], "GB")


def time_to_success(train: Callable[[int], object], evaluator: Any) -> Milestone:
    def is_good() -> bool:
        return statistics.fmean(facts_of(total)["success"] for total in evaluator()) >= 0.95

    return time_until(train, is_good)


def their_reaching(seed: int, constants: dict[str, Any], evaluator: Any) -> Milestone:
    from stable_baselines3 import SAC, HerReplayBuffer
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs: Any = VecNormalize(DummyVecEnv([lambda: gym.make(PANDA)]), norm_reward=False)
    model: Any = SAC(
        "MultiInputPolicy", envs, replay_buffer_class=HerReplayBuffer, gamma=0.95,
        policy_kwargs={"net_arch": [64, 64]}, seed=seed, device="cpu", **constants,
    )  # fmt: skip

    def act(rows: np.ndarray) -> np.ndarray:
        span = evaluator.group.task.layout.span
        seen = {key: rows[:, slice(*span(key))] for key in envs.observation_space}
        return model.predict(envs.normalize_obs(seen), deterministic=True)[0]

    evaluator.act = act
    return time_to_success(lambda count: model.learn(count, reset_num_timesteps=False), evaluator)


def reaching(seed: int) -> list[Milestone]:
    """Ours and then theirs, all evaluated on the same episodes."""
    import run

    flags = f"-env {PANDA} --her {REACHING} -seed {seed} -eval_runs {EPISODES}"
    with ExitStack() as stack:
        given = parse_command_line(flags.split())
        supervisor = run.session.build_supervisor(run, stack, given, Stop())
        evaluator = supervisor.evaluator
        ours = time_to_success(lambda count: advance(supervisor, count), evaluator)
        return [ours, *(their_reaching(seed, c, evaluator) for c in THEIR_REACHING.values())]


def goals(race: Race) -> None:
    """PandaReach to 95% success, beside Stable-Baselines3 with HER."""
    if lacks("goals", {"stable_baselines3": "stable-baselines3", "panda_gym": "panda-gym"}):
        return
    title, results = f"{PANDA} to 95% success", [reaching(seed) for seed in SEEDS]
    for side, name in enumerate(["sackit", *THEIR_REACHING]):
        report_seeds(race, title, name, (pair[side] for pair in results))


def to_minari(log: Any, name: str) -> None:
    import minari
    from minari.data_collector import EpisodeBuffer

    episodes, ends = [], np.flatnonzero(log["terminations"] | log["truncations"]) + 1
    for steps in np.split(np.arange(ends[-1]), ends[:-1]):
        seen = np.concatenate([log["observations"][steps], log["next_observations"][steps[-1:]]])
        rest = {key: log[key][steps] for key in log if "observations" not in key}
        episodes.append(EpisodeBuffer(observations=seen, **rest))
    with warnings.catch_warnings(action="ignore"):  # that it names no author
        minari.create_dataset_from_buffers(name, episodes, CAR)


def demos(race: Race) -> None:
    """MountainCar without demonstrations, and with 20 from an .npz and from Minari."""
    if lacks("demos", {"minari": '"minari[create,hdf5]"'}):
        return
    import run

    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"], log = folder, f"{folder}/log.npz"
        common: dict[str, Any] = {"env": CAR, "runs_dir": folder, "eval_runs": 0}
        with redirect_stdout(io.StringIO()):
            teacher = run.train(**common, preset="fast", frames=10_000, seed=100)
            run.evaluate(teacher, record=log, eval_runs=20)
        to_minari(np.load(log), "car/log-v0")
        for name, source in {"none": None, ".npz": log, "Minari": "car/log-v0"}.items():
            shares = []
            for seed in SEEDS:
                with redirect_stdout(io.StringIO()):
                    pupil = run.train(**common, **CLIMBING, demos=source, frames=10_000, seed=seed)
                    returns = run.evaluate(pupil, eval_runs=EPISODES)
                shares.append(100 * statistics.fmean(total > 0 for total in returns))
            race.report(f"{CAR}: episodes that reach the flag, at 10,000 frames", name, shares, "%")
            print("    by seed:", *shares)
