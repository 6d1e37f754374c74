"""Memory, privileged critics and mixed actions."""

import math
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from batched_envs import KINDS
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import (
    EVERYTHING,
    NORMALISED,
    PREDICTING,
    REFINED,
    curves,
    rows,
    slow,
    task_env,
    weights,
)
from torch import nn

import buffers
import networks
import run
from agents import api
from agents.envs.actions import Actions
from agents.envs.make import describe
from agents.envs.recipe import recipe_of
from agents.errors import UserError
from networks.factored import Factored
from networks.mixed import Mixed
from networks.policy import SquashedGaussian

MEMORY = "--recurrent 5 --sequence 6"
GRIPPER = "-env robot_envs:Gripper-v0"
PAYLOAD = "-env robot_envs:Payload-v0 --privileged hidden"
SMALL = {"layer_size": 8, "bs": 7, "learning_starts": 20, "frames": 60, "vector": "sync"}
OWN_SCHEDULES = "--per_beta 1 --ere_eta 1"  # which do not follow -frames

pytestmark = pytest.mark.filterwarnings("error:Using plain autograd")


@pytest.mark.parametrize(
    "flags",
    [
        f"{MEMORY} {REFINED} -w 2",
        f"{MEMORY} -env CartPole-v1 {EVERYTHING} --batch_info x",
        f"{PAYLOAD} {NORMALISED} --normalize",
        f"{GRIPPER} --env_kwargs mask=true {EVERYTHING}",
        slow(f"{GRIPPER} {NORMALISED} {MEMORY}"),
        slow(f"{PAYLOAD} {MEMORY} {EVERYTHING}"),
        f"{PAYLOAD} {MEMORY} {PREDICTING}",
        slow(f"{task_env('Blob')} {MEMORY} --lap"),
    ],
)
def test_each_composes_and_resumes_exactly_on_the_tuned_path(train, sackit, flags):
    whole, half = (train(f"{flags} {OWN_SCHEDULES} -frames {frames}") for frames in (60, 36))
    sackit(f"--resume {half} -frames 60")
    assert weights(half) == weights(whole)
    assert run.evaluate(whole) == [rows(whole)[-1]["eval_return"]]


@pytest.mark.parametrize("kind", ["next step", "tensors without the last"])
@pytest.mark.parametrize(("name", "privileged"), [("Gripper", None), ("Payload", "hidden")])
def test_each_takes_a_batched_simulator(kind, name, privileged):
    env = partial(KINDS[kind], partial(gym.make, f"robot_envs:{name}-v0", max_episode_steps=7), 3)
    more = {"recurrent": 4, "sequence": 5, "n_step": 2, "privileged": privileged, "tuned": 0}
    folder = run.train(env=env, **SMALL | more)
    assert rows(run.train(env=env, resume=folder, frames=90))[-1]["frame"] == 90


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["--hogwild 2", "--actors 2 --actor_cpus 0.5"])
def test_all_of_them_scale_out(train, mode):
    assert rows(train(f"{PAYLOAD} {MEMORY} {mode} -frames 300"))[-1]["updates"]


# Memory


def played(lengths, n, capacity, steps, memory):
    """A replay of envs whose episodes have these lengths, and the features that acting saw."""
    links, window = buffers.Links(capacity), buffers.VectorNStep(n, 0.5, len(lengths))
    inner = buffers.UniformReplay(capacity, 1, 2 + memory.state_size, np.random.default_rng(0))
    rng, features, times = np.random.default_rng(1), {}, np.zeros(len(lengths))

    def act(seen, states):
        found = memory(torch.tensor(seen), torch.tensor(states)).detach().numpy()
        features.update(zip(seen[:, 0].tolist(), found, strict=True))
        return rng.random((len(seen), 1), "f"), found[:, : memory.units]

    acting, seen = api.Remembering(act, memory.state_size), rng.random((len(lengths), 1), "f")
    for _ in range(steps):
        actions, following = acting(seen), rng.random(seen.shape, "f")
        act(following, acting.states)
        ended = (times := times + 1) % lengths == 0
        flags = {"terminated": ended & False, "truncated": ended, "valid": ended | True}
        step = SimpleNamespace(observations=seen, actions=actions, rewards=times, **flags)
        step.actions, step.next_observations = np.hstack([actions, acting.columns(step)]), following
        if len(new := api.Experience(*window.push(step))):
            links.see(new)
            inner.extend(*new.columns)
        seen = np.where(ended[:, None], rng.random(seen.shape, "f"), following)
    return buffers.WindowReplay(inner, links, memory.learned, n), features


@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=3),
    st.integers(1, 3),
    st.integers(1, 9),
    st.sampled_from([10, 25, 1000]),
)
def test_training_sees_the_features_that_acting_saw(lengths, n, sequence, capacity):
    learned = buffers.learned_steps(sequence, 64)
    encoder = networks.Encoder(nn.Identity(), 1, [])
    memory = networks.Memory(encoder, 3, 1, None, learned, n, torch.Generator().manual_seed(0))
    replay, features = played(lengths, n, capacity, 30, memory)
    batch = api.Batch(*map(torch.tensor, replay.sample(64)[:6]))
    batch = memory.encoded(api.InfoColumns([], memory.state_size + 1)(batch))
    counts = batch.weights[:, 0] > 0
    for found in (*batch.observations[counts], *batch.next_observations[counts]):
        assert found.detach().numpy() == pytest.approx(features[found[-1].item()], abs=1e-5)
    assert counts.any() or capacity < 1000


def test_every_step_is_learned_from_equally_often_however_short_its_episode():
    learned = buffers.learned_steps(8, 64)
    memory = networks.Memory(networks.Encoder(nn.Identity(), 1, []), 1, 1, None, learned, 1)
    replay, _ = played([1, 3, 20], 1, 1000, 60, memory)
    sample = replay.sample(400_000)
    times, counted = (x.reshape(8, -1)[learned] for x in (sample.observations, sample.weights))
    counts = [(times[counted > 0] == seen).sum() for seen in replay.replay.rows[:150, 0]]
    assert counts == pytest.approx([400_000 / 180] * 150, rel=0.1)


def test_a_lane_is_drawn_by_the_mean_error_of_its_rows():
    inner = buffers.PrioritizedReplay(4, 1, 1, np.random.default_rng(0), alpha=1)
    inner.extend(*np.zeros((5, 4)))
    replay = buffers.WindowReplay(inner, buffers.Links(4), range(2), 1)
    replay.update_priorities(np.array([3, 1]), np.array([1.0, 10, 3, 20]))
    assert inner.tree.leaves == pytest.approx([1, 15, 1, 2], abs=1e-4)


def test_the_cell_is_torchs_gru():
    memory = networks.Memory(networks.Encoder(nn.Identity(), 2, []), 3, 1, None, range(1), 1)
    cell, (seen, units, action) = nn.GRUCell(3, 3), torch.randn(5, 6).split([2, 3, 1], dim=1)
    for name, layer in (("ih", memory.inputs), ("hh", memory.recurrent)):
        for kind, values in (("weight", layer.weight.T), ("bias", layer.bias[0])):
            update, reset, new = values.detach().chunk(3)
            getattr(cell, f"{kind}_{name}").data = torch.cat([reset, -update, new])
    expected = cell(torch.cat([seen, action], 1), units)
    torch.testing.assert_close(memory(seen, torch.cat([units, action], 1))[:, :3], expected)


def test_a_policy_remembers_until_it_is_reset(train):
    policy, seen = run.load_policy(train(f"{MEMORY} -env Pendulum-v1")), np.ones((2, 3), "f")
    first, second = policy.act(seen), policy.act(seen)
    assert (first != second).all()
    policy.reset([True, False])
    assert (policy.act(seen) == first)[:, 0].tolist() == [True, False]
    with pytest.raises(UserError, match="remembers 2 envs"):
        policy.act(seen[0])
    policy.reset()
    assert policy.act(seen[0]) == pytest.approx(first[0])


def test_it_learns_to_remember_a_cue(train):
    flags = "-layer_size 32 -bs 64 -lr_a 3e-3 -lr_c 3e-3 -t 0.05 -frames 2500 -repm 9999"
    maze = "-env robot_envs:TMaze-v0 --env_kwargs length=3 --initial_alpha 0.03 -eval_runs 20"
    folder = train(f"{maze} {flags} --recurrent 16 --sequence 8 --target_entropy 0.2")
    assert rows(folder)[-1]["eval_return"] == 1


# Privileged critics


class Secretive(gym.ObservationWrapper):
    """A privileged key, which sorts before the others."""

    def __init__(self, env):
        super().__init__(env)
        inner = spaces.Dict(secret=spaces.Box(-9, 9, (3,)))
        self.observation_space = spaces.Dict(a=inner, seen=env.observation_space)

    def observation(self, seen):
        return {"a": {"secret": self.np_random.normal(size=3).astype("f")}, "seen": seen}


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("Pendulum-v1", {"normalize": 1}),
        ("CartPole-v1", {"recurrent": 4, "sequence": 3}),
        ("task_envs:Blob-v0", {}),
    ],
)
def test_privileged_values_reach_the_critics_and_never_an_action(name, more):
    make = lambda: Secretive(gym.make(name))  # noqa: E731
    folder = run.train(env=make, privileged="a.secret", tuned=0, **SMALL | more)
    seen, policy, actions = make().reset(seed=0)[0], run.load_policy(folder), []
    for secret in ({"a": seen["a"]}, {"a": {"secret": np.full(3, np.nan)}}, {}):
        policy.reset()
        actions.append(policy.act({"seen": seen["seen"]} | secret))
    assert actions[0] == actions[1] == actions[2]

    settings = api.Settings(privileged="a.secret", factory=make, env="()", **more)
    task = describe(recipe_of(settings))
    learner = run.build_learner(settings, task)
    both = [task.observation(seen | {"a": {"secret": np.full(3, x)}}) for x in (0, 1)]
    both = torch.tensor(np.array(both))
    with api.acting(learner.whole_actor):
        features = learner.encoder(both) if learner.encoder else both
        policy = learner.actor(features)
    outputs = policy.log_probs if task.choices else policy.means
    torch.testing.assert_close(outputs[0], outputs[1])
    values = learner.critic(features, *[policy.mode()] * (not task.choices))
    assert not torch.allclose(values[:, 0], values[:, 1])


def test_the_policy_plays_on_a_robot_that_lacks_them(capsys):
    folder = run.train(env="robot_envs:Payload-v0", privileged="hidden", **SMALL)
    robot = lambda: gym.wrappers.FilterObservation(gym.make("Payload-v0"), ["sensors"])  # noqa: E731
    assert run.evaluate(folder, robot) == [rows(folder)[-1]["eval_return"]]
    assert "warning" not in capsys.readouterr().err


def test_a_memory_learns_to_estimate_them():
    critic = networks.Estimating(nn.Identity(), slice(5, 6), 2, None)
    critic.estimate.weight.data, critic.estimate.bias.data = torch.ones(2, 1), torch.zeros(1, 1)
    seen = torch.tensor([[1.0, 2, 5]], requires_grad=True)
    critic.critic_loss(None, SimpleNamespace(observations=seen, weights=0.5), None).sum().backward()
    assert seen.grad[0].tolist() == pytest.approx([-2, -2, 0], abs=1e-4)  # of (1 + 2 - 5)^2 / 2


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--privileged state", "Wrap it to observe a Dict"),
        (f"{PAYLOAD},wind", "Its keys are: hidden, sensors"),
        (f"{PAYLOAD},sensors", "leaves the actor nothing"),
        (f"{task_env('Target')} --her {MEMORY}", "conflict"),
        ("--sequence 8", "no effect without --recurrent"),
    ],
)
def test_what_cannot_work_is_refused(sackit, flags, remedy):
    assert remedy in sackit(flags, status=2)


# Mixed actions


def test_a_mixed_action_goes_to_the_env_and_back():
    space = spaces.Tuple(
        [spaces.Discrete(3, start=-1), spaces.Box(0, 4, (2,)), spaces.MultiBinary(1)]
    )
    actions, own = Actions("", space), np.float32([-0.5, 1, 0, 0, 1, 0, 1])
    choice, numbers, switch = action = actions.to_env(own)
    assert (choice, numbers.tolist(), switch.tolist()) == (1, [1, 4], [1])
    assert action in space
    assert actions.from_env(action).tolist() == own.tolist()


class Fixed(nn.Module):
    """N(0.5, 1) before the tanh, and choices with the probabilities 1/4 and 3/4."""

    def __init__(self):
        super().__init__()
        self.mean = nn.Parameter(torch.tensor([0.5]))
        self.logits = nn.Parameter(torch.tensor([0, math.log(3)]))

    def forward(self, seen):
        zeros = seen * 0
        return Mixed(SquashedGaussian(zeros + self.mean, zeros), Factored(zeros + self.logits, [2]))


class Linear(nn.Linear):
    """Q is 2 times the number, and 4 more for the second choice."""

    def forward(self, seen, actions, taus=None):
        return (actions @ torch.tensor([[2.0], [0], [4]]) + 0 * self.bias)[None]


def test_the_mixed_losses(monkeypatch):
    monkeypatch.setattr(torch, "randn", lambda shape, **_: torch.zeros(shape))
    temperature = api.Temperature(1, torch.tensor([-1, 0.6]))
    temperature.log_value.copy_(torch.tensor([0.1, 0.5]).log())
    noise, zeros, ones = (
        torch.Generator().manual_seed(0),
        torch.zeros(200_000, 1),
        torch.ones(200_000, 1),
    )
    sac = api.SAC(Fixed(), Linear(1, 1), temperature, valuation=api.MixedDraws(), generator=noise)
    actions = torch.tensor([0.0, 1, 0]).expand(len(ones), -1)
    batch = api.Batch(zeros, actions, ones, zeros, ones / 2, ones)
    # The number is tanh(0.5) = 0.4621, with log-density -0.9189 - log(1 - 0.4621^2) = -0.6787.
    # The choices have the entropy 0.5623. So V = 0.9242 + 3 + 0.0679 + 0.2812 = 4.2733.
    targets = sac.targets(batch, None, temperature.value())
    assert targets.mean().item() == pytest.approx(1 + 4.2733 / 2, abs=0.01)
    update = sac.update(batch)
    assert update.actor_loss.item() == pytest.approx(-4.2733, abs=0.01)
    assert update.entropy.tolist() == pytest.approx([0.6787, 0.5623], abs=1e-3)
    # -2 (1 - 0.4621^2) + 0.1 * 2 * 0.4621, and 3/16 * (-4 + 0.5 log 3).
    assert sac.actor.mean.grad.item() == pytest.approx(-1.4805, abs=1e-3)
    assert sac.actor.logits.grad.tolist() == pytest.approx([0.6470, -0.6470], abs=0.01)
    assert temperature.log_value.grad.tolist() == pytest.approx([1.6787, -0.0377], abs=1e-3)
    # 0.9 * (0.1 * (-0.9189 - 0.125) + 0.5 log(1/4)), for the stored action.
    bonus = api.Munchausen()(Fixed()(zeros), actions, torch.tensor([0.1, 0.5]))
    assert bonus[0].item() == pytest.approx(-0.7178, abs=1e-3)


def test_each_kind_logs_its_own_temperature(train):
    logged = curves(train(f"{GRIPPER} --log_every 20 --target_entropy 9 -lr_a 0.01"))
    continuous, discrete = (logged[f"policy/temperature{kind}"] for kind in ("", "_discrete"))
    assert continuous[-1][1] > continuous[0][1] > 1 > discrete[0][1] > discrete[-1][1]


@pytest.mark.slow
def test_it_learns_a_task_that_needs_both_kinds():
    folder = run.train(env="robot_envs:Gripper-v0", preset="fast", frames=25_000, eval_runs=20)
    assert rows(folder)[-1]["eval_success"] >= 0.9
