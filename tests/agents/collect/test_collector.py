from contextlib import ExitStack, closing

import gymnasium as gym
import numpy as np
import pytest
import toy_envs

from agents.collect import placement
from agents.collect.collector import Collector
from agents.collect.group import LocalGroup
from agents.collect.process import ProcessGroup
from agents.envs.recipe import Recipe, derive_seed
from agents.errors import UserError

CLOCK = "toy_envs:Clock-v0"
SPARE_CORE = placement.Load(cores=2, threads=1, update_seconds=1.0)


def action(env, step):
    return np.array([env / 4, step / 1000, -1], np.float32)


def alone(env, steps):
    """One bare env, stepped the obvious way: its transitions and its episodes' returns."""
    bare, transitions, returns, ended = toy_envs.Clock(), [], [], True
    for step in range(steps):
        if ended:
            seen = bare.reset(seed=derive_seed(3, "training", env, len(returns)))[0].tolist()
            total = 0
        following, reward, *ends, _ = bare.step(action(env, step))
        transitions.append([seen, action(env, step).tolist(), reward, following.tolist(), *ends])
        seen, total, ended = following.tolist(), total + reward, any(ends)
        returns += [total] * ended
    return transitions, returns


@pytest.mark.parametrize("shares", [None, [1, 1, 1, 1], [3, 1]])
def test_envs_that_end_at_different_steps_equal_single_env_runs(shares):
    with ExitStack() as stack:
        groups = [ProcessGroup(Recipe(CLOCK, {"noisy": True}), share) for share in shares or []]
        for group in groups:
            stack.enter_context(closing(group)).connect()
        collector = Collector(groups or [LocalGroup(Recipe(CLOCK, {}), 4)], seed=3)
        steps = []
        for step in range(430):
            collector.send(np.array([action(env, step) for env in range(4)]))
            steps.append(collector.receive())
    expected = [alone(env, 430) for env in range(4)]
    for env in range(4):
        found = [[field[env].tolist() for field in step[:6]] for step in steps]
        assert found == expected[env][0]
        assert all(after == [before[0], before[1] + 1] for before, _, _, after, _, _ in found)
    assert sorted(collector.finished) == sorted(x for _, returns in expected for x in returns)


def test_neighbouring_seeds_and_evaluation_share_no_episode():
    seeds = [
        derive_seed(seed, purpose, env, episode)
        for seed in range(4)
        for purpose in ("training", "evaluation")
        for env in range(4)
        for episode in range(50)
    ]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize("name", ["Pendulum-v1", "HopperBulletEnv-v0"])
def test_a_new_env_is_rebuilt_in_the_middle_of_an_episode(name):
    with (
        closing(LocalGroup(Recipe(name, {}))) as first,
        closing(LocalGroup(Recipe(name, {}))) as second,
    ):
        original, rebuilt, rng = (
            Collector([first], 0),
            Collector([second], 0),
            np.random.default_rng(0),
        )
        for _ in range(233):
            original.send(first.task.actions.random(1, rng))
            original.receive()
        assert original.episodes[0] > 0
        assert rebuilt.load_state(original.state())


@pytest.mark.parametrize(
    ("env_seconds", "cores", "threads", "processes"),
    [(1e-4, 8, 2, 0), (5e-3, 8, 2, 6), (5e-3, 2, 2, 0), (0.05, 2, 2, 2), (0.05, 1, 1, 0)],
)
def test_auto_takes_spare_cores_or_all_when_the_env_dominates(
    env_seconds, cores, threads, processes
):
    assert (
        placement.useful_processes(1, env_seconds, placement.Load(cores, threads, 0.01))
        == processes
    )


def test_an_env_known_only_here_stays_here_or_is_refused(monkeypatch, capsys):
    monkeypatch.setitem(
        gym.registry, "Here-v0", gym.envs.registration.EnvSpec("Here-v0", toy_envs.Reach)
    )
    monkeypatch.setattr(placement, "MESSAGES", -1)
    probe = LocalGroup(Recipe("Here-v0", {}))
    with ExitStack() as stack:
        [group] = placement.open_groups(stack, probe.recipe, probe, 2, "auto", SPARE_CORE)
        assert (group.kind, group.count) == ("in this process", 2)
        assert "Stepping envs in this process" in capsys.readouterr().err
        with pytest.raises(UserError, match="use -env module:Id, or use --vector sync"):
            placement.open_groups(stack, probe.recipe, probe, 1, "process", SPARE_CORE)


@pytest.mark.parametrize("kind", [LocalGroup, ProcessGroup])
def test_the_info_keys_that_were_asked_for_come_with_each_step(kind):
    with closing(kind(Recipe(CLOCK, info_keys=("t", "pair", "absent")))) as group:
        getattr(group, "connect", bool)()
        collector = Collector([group], seed=0)
        collector.send(action(0, 0)[None])
        np.testing.assert_equal(collector.receive().info, {"t": [1], "pair": [[1, 2]]})
