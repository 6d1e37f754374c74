"""With the real packages: every stored row is a true transition, and none is missing."""

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT, replay_rows, rows

import run

FLAGS = {"layer_size": 8, "bs": 8, "repm": 5000, "tuned": 0, "threads": 1, "gamma": 0.5}


def stored(env, frames, actions=1, **flags):
    """Returns the observations, actions, rewards, next observations and discounts of a run."""
    folder = run.train(env=env, frames=frames, learning_starts=frames - 8, **FLAGS | flags)
    table = replay_rows(folder)
    size = (table.shape[1] - actions - 2) // 2
    cuts = np.cumsum([size, actions, 1, size])
    seen, chosen, rewards, following, discounts = np.split(table, cuts, axis=1)
    return seen, chosen, rewards[:, 0], following, discounts[:, 0]


def assert_follows_the_pendulum(columns, count):
    seen, actions, rewards, following, discounts = columns
    angle, speed, torque = np.arctan2(seen[:, 1], seen[:, 0]), seen[:, 2], 2 * actions[:, 0]
    assert len(seen) == count
    assert rewards == pytest.approx(-(angle**2 + 0.1 * speed**2 + 0.001 * torque**2), abs=1e-3)
    speed = np.clip(speed + (15 * np.sin(angle) + 3 * torque) * 0.05, -8, 8)
    angle += speed * 0.05
    expected = np.column_stack([np.cos(angle), np.sin(angle), speed])
    assert following == pytest.approx(expected, abs=1e-4)
    assert (discounts == 0.5).all()


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=10)


def test_stable_baselines():
    from stable_baselines3.common.vec_env import DummyVecEnv

    def make(num_envs=1):
        return DummyVecEnv([pendulum] * num_envs)

    assert_follows_the_pendulum(stored(make, 200, worker=4), 200)
    assert_follows_the_pendulum(stored(make(4), 200), 200)
    assert run.load_policy(run.train(env=make, frames=0)).task.max_steps == 10


def test_stable_baselines_terminations_and_normaliser(capsys):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    poles = DummyVecEnv([lambda: gym.make("CartPole-v1")] * 4)
    *_, following, discounts = stored(poles, 400)
    has_fallen = (abs(following[:, 0]) > 2.4) | (abs(following[:, 2]) > 0.20944)
    assert has_fallen.any() and ((discounts == 0) == has_fallen).all()
    stored(VecNormalize(poles), 40)
    assert "running statistics in VecNormalize" in capsys.readouterr().err


def test_the_manuals_recipe():
    page = (ROOT / "docs/simulators.md").read_text()
    exec(page.split("```python")[1].split("```")[0].replace("from sackit ", ""), {})
    assert rows("runs/DummyVecEnv_fast_seed0")[-1]["updates"] > 0


def test_gymnax():
    import gymnax
    from gymnax.wrappers.gym import GymnaxToVectorGymWrapper

    def make(num_envs=1):
        env, parameters = gymnax.make("Pendulum-v1")
        return GymnaxToVectorGymWrapper(env, num_envs, parameters.replace(max_steps_in_episode=10))

    assert_follows_the_pendulum(stored(make, 200, worker=4), 200)


def test_pufferlib():
    import pufferlib.emulation
    import pufferlib.vector

    def one(buf=None, seed=0):
        return pufferlib.emulation.GymnasiumPufferEnv(pendulum(), buf=buf)

    def make(num_envs=1):
        return pufferlib.vector.make(one, backend=pufferlib.vector.Serial, num_envs=num_envs)

    # Each eleventh step only resets.
    assert_follows_the_pendulum(stored(make, 220, worker=4), 200)


@pytest.mark.parametrize("wrapper", [None, "gymnasium_vec"])
def test_vmas(wrapper):
    import vmas

    def make(num_envs=1):
        options = {"terminated_truncated": bool(wrapper), "n_agents": 2, "collisions": False}
        return vmas.make_env("navigation", num_envs, max_steps=10, wrapper=wrapper, **options)

    seen, _, rewards, following, discounts = stored(make, 640, actions=4, worker=16)
    assert len(seen) == 640
    # An agent sees its place, its velocity and the way to its goal, which stays for an episode.
    before, after = seen.reshape(-1, 2, 6), following.reshape(-1, 2, 6)
    assert after[..., :2] - after[..., 4:] == pytest.approx(
        before[..., :2] - before[..., 4:], abs=1e-5
    )
    closer = np.linalg.norm(before[..., 4:], axis=-1) - np.linalg.norm(after[..., 4:], axis=-1)
    assert rewards == pytest.approx(closer.sum(axis=1), abs=0.011)  # a prize for arriving
    goals = np.unique((before[..., :2] - before[..., 4:]).round(2), axis=0)
    assert len(goals) >= 4 * 16
    assert (discounts == 0.5).mean() > 0.95


def test_atari():
    from agents.collect.batched import open_here
    from agents.collect.collector import Collector
    from agents.envs.recipe import Recipe

    options = {"num_threads": 1, "max_num_frames_per_episode": 1200}
    group = open_here(Recipe("vector:ALE/SpaceInvaders-v5", options, num_envs=2))
    collector, steps = Collector([group], 0), []
    for _ in range(320):
        collector.send(np.ones((2, 1), np.float32))  # fire
        steps.append(collector.receive())
    group.close()
    valid, truncated, rewards, seen, following = (
        np.concatenate([getattr(step, name) for step in steps])
        for name in ("valid", "truncated", "rewards", "observations", "next_observations")
    )
    frame = 84 * 84  # the stack moves on by one
    assert (seen[valid, frame:] == following[valid, :-frame]).all()
    assert (truncated.sum(), (~valid).sum(), group.task.max_steps) == (2, 2, 300)
    assert rewards.max() >= 5


def test_a_run_on_a_real_simulator_resumes_and_plays():
    from stable_baselines3.common.vec_env import DummyVecEnv

    def make(num_envs=1):
        return DummyVecEnv([pendulum] * num_envs)

    folder = run.train(env=make, worker=4, frames=80, learning_starts=40, eval_runs=3, **FLAGS)
    run.train(env=make, resume=folder, frames=120)
    assert np.mean(run.evaluate(folder, make)) == pytest.approx(rows(folder)[-1]["eval_return"])


def test_a_stand_in_for_rsl_rl():
    import torch

    class Legged:
        """Has no reset, and gives the critic's observations among its extras, as version 2 did."""

        num_envs, num_actions, clip_actions, max_episode_length = 2, 1, 3.0, 5
        episode_length_buf = torch.zeros(2)

        def get_observations(self):
            seen = self.episode_length_buf[:, None].clone()
            return seen, {"observations": {"critic": -seen}}

        def step(self, actions):
            self.episode_length_buf += 1
            late = self.episode_length_buf >= 5
            self.episode_length_buf *= ~late
            seen, extras = self.get_observations()
            return seen, actions[:, 0], late.long(), extras | {"time_outs": late}

    seen, actions, rewards, following, discounts = stored(Legged(), 40)
    assert rewards == pytest.approx(3 * actions[:, 0])
    assert (following[:, 0] == np.minimum(seen[:, 0] + 1, 4)).all()
    assert (seen[:, 1] == -seen[:, 0]).all() and discounts.all()
