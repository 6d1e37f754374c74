"""--realtime. How fast it is belongs to the benchmark, and here it only must never wait."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import checkpoint, curves, linux_only, replay_rows, rows
from test_agent import agent_for, drive, pendulum

import run
from agents.errors import Diverged, RunError, UserError


def drive_until(agent, env, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        drive(agent, env, 15)
        time.sleep(0.05)


def acting_weights(agent):
    return torch.cat([x.detach().flatten() for x in agent._supervisor.learner.actor.parameters()])


@linux_only
def test_an_agent_acts_while_its_learner_stands_still_and_nothing_is_lost():
    flags = {"realtime": True, "checkpoint_every": 50, "log_every": 30, "per": 1, "n_step": 2}
    with agent_for(env := pendulum(), **flags) as agent:
        first = acting_weights(agent)
        drive_until(agent, env, lambda: agent._loop.updates > 100)
        assert not torch.equal(acting_weights(agent), first)
        learner = agent._loop.trainer.child.process.pid
        os.kill(learner, signal.SIGSTOP)
        try:
            drive(agent, env, 600)  # far more than a pipe holds, and with checkpoints
        finally:
            os.kill(learner, signal.SIGCONT)
        frames = agent._loop.frames
    assert len(replay_rows(agent.folder)) == frames
    logged = curves(agent.folder)
    assert max(rate for _, rate in logged["realtime/updates_per_frame"]) > 1
    assert all(wait > 0 for _, wait in logged["realtime/longest_wait_ms"])

    updates = checkpoint(agent.folder)["loop"]["trainer"]["updates"]
    stored = run.load_policy(agent.folder).actor.parameters()
    with run.Agent(env.observation_space, env.action_space, resume=agent.folder) as again:
        assert again._loop.updates >= updates
        assert not torch.equal(acting_weights(again), first)
        assert len(acting_weights(again)) == sum(map(torch.numel, stored))
        drive(again, env, 15)
    assert len(replay_rows(agent.folder)) == frames + 15


class Clocked(gym.Wrapper):
    made = 0

    def __init__(self):
        super().__init__(gym.make("toy_envs:Reach-v0"))
        Clocked.made += 1

    def step(self, action):
        time.sleep(0.002)
        return self.env.step(action)


def test_an_env_by_the_clock_is_made_once_learns_and_resumes_without_a_clock():
    flags = {"preset": "fast", "layer_size": 16, "recurrent": 4, "sequence": 2, "eval_every": 100}
    folder = run.train(env=Clocked, realtime=True, frames=10**5, **flags, callback=enough)
    assert Clocked.made == 1
    assert rows(folder)[-1]["eval_return"] > rows(folder)[0]["eval_return"] / 2
    frames = int(rows(folder)[-1]["frame"]) + 1
    run.train(env=Clocked, resume=folder, realtime=False, eval_runs=0, frames=frames)
    assert checkpoint(folder)["loop"]["frames"] == frames


def enough(row):
    """Timing decides how soon it learns, so it gets as long as it needs, within reason."""
    return row["eval_return"] > -5.3 or row["updates"] > 50_000


def test_a_diverged_learner_is_raised_in_the_callers_loop():
    agent = agent_for(env := pendulum(), realtime=True, lr_c=1e20)
    with pytest.raises(Diverged), agent:
        drive_until(agent, env, bool)
    assert np.isfinite(checkpoint(agent.folder)["learner"]["critic.head.bias"]).all()


def test_a_dead_learner_is_raised_too():
    agent = agent_for(env := pendulum(), realtime=True)
    agent._loop.trainer.child.kill()
    with pytest.raises(RunError, match="learner's process died"), agent:
        drive_until(agent, env, bool)


def test_what_cannot_reach_the_learners_process_is_refused(monkeypatch):
    monkeypatch.setattr(run, "build_losses", lambda settings, task: [])
    with pytest.raises(UserError, match="--parts"):
        agent_for(pendulum(), realtime=True)
    assert not Path("runs").exists()
