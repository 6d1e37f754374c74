"""Every kind of env against a slow, obvious loop, and whole runs on batched simulators."""

import json
from contextlib import closing
from functools import partial

import envpool
import gymnasium as gym
import numpy as np
import pytest
import torch
from batched_envs import KINDS, Scripted, Tensors
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EVERYTHING, checkpoint, replay_rows, rows, slow

import run
from agents.api import Collector, Rollout, derive_seed
from agents.collect.batched import open_here
from agents.collect.process import ProcessGroup
from agents.envs.recipe import Recipe
from agents.envs.wrappers import ActionRepeat
from buffers import NStep, UniformReplay, VectorNStep

GAMMA = 0.5
SMALL = {"layer_size": 16, "bs": 7, "learning_starts": 20, "frames": 90, "repm": 1000}
episodes = st.lists(st.tuples(st.integers(1, 7), st.booleans()), min_size=1, max_size=4)


def policy(observations, envs):
    return np.stack([np.asarray(envs) / 8, observations[:, 1] / 8], axis=1).astype(np.float32)


def obvious_rows(env, act, calls, n, idles=False, loses_last=False):
    """What one bare env gives in `calls` steps of the whole group."""
    found = []
    while calls > 0:
        seen, steps, terminated, truncated = [env.reset()[0]], [], False, False
        while calls > 0 and not (terminated or truncated):
            action = act(seen[-1])
            following, reward, terminated, truncated, _ = env.step(action)
            calls -= 1
            seen.append(seen[-1] if (terminated or truncated) and loses_last else following)
            steps.append((action, reward))
        for start in range(len(steps) if terminated or truncated else len(steps) - n + 1):
            end = min(start + n, len(steps))
            total = sum(GAMMA**k * reward for k, (_, reward) in enumerate(steps[start:end]))
            discount = 0 if terminated and end == len(steps) else GAMMA ** (end - start)
            found.append([*seen[start], *steps[start][0], total, *seen[end], discount])
        calls -= idles
    return np.array(found, np.float32)


def stored_rows(group, windows, act, calls):
    """For each env."""
    rollout = Rollout(Collector([group], 0), windows, act, torch.Generator(), None)
    replay = UniformReplay(10_000, group.task.observation_size, group.task.action_size, None)
    envs = []
    for _ in range(calls):
        rollout.collector.send(rollout.choose())
        if len(new := rollout.receive()):
            replay.extend(*new.columns)
            envs += new.envs.tolist()
    return [replay.rows[: len(replay)][np.equal(envs, env)] for env in range(group.count)]


def check(kind, endings, n, calls, one_by_one):
    count, make = len(endings), partial(Scripted, endings)
    if kind == "subprocess":
        (group := ProcessGroup(Recipe("()", factory=make), count)).connect()
    else:
        factory = partial(KINDS[kind], make, count) if kind in KINDS else make
        group = open_here(Recipe("()", factory=factory), count)
    windows = [NStep(n, GAMMA) for _ in endings] if one_by_one else VectorNStep(n, GAMMA, count)
    with closing(group):
        found = stored_rows(group, windows, partial(policy, envs=range(count)), calls)
    habits = kind == "next step", kind == "tensors without the last"
    for env in range(count):
        act = lambda seen, env=env: policy(seen[None], [env])[0]  # noqa: E731
        assert found[env].tolist() == obvious_rows(make(), act, calls, n, *habits).tolist()


cases = given(
    st.lists(episodes, min_size=1, max_size=6), st.integers(1, 5), st.integers(1, 25), st.booleans()
)


@pytest.mark.parametrize("kind", ["single envs", *KINDS])
@cases
def test_each_kind_stores_the_rows_of_an_obvious_loop(kind, endings, n, calls, one_by_one):
    check(kind, endings, n, calls, one_by_one)


@settings(max_examples=8)
@cases
def test_a_subprocess_does_too(endings, n, calls, one_by_one):
    check("subprocess", endings, n, calls, one_by_one)


class OneOfAPool:
    """EnvPool seeds its envs with `seed + index`."""

    def __init__(self, seed, limit):
        self.pool = envpool.make_gymnasium("CartPole-v1", seed=seed, max_episode_steps=limit)

    def reset(self):
        return self.pool.reset()[0][0], {}

    def step(self, action):
        return *(part[0] for part in self.pool.step(action.astype(int))[:4]), {}


@settings(max_examples=15)
@given(st.integers(1, 5), st.integers(1, 5), st.integers(2, 14))
def test_envpool_does_too(count, n, limit):
    recipe = Recipe("envpool:CartPole-v1", {"max_episode_steps": limit}, num_envs=count)
    with closing(open_here(recipe)) as group:
        act = lambda seen: np.float32(seen[..., :1] > 0)  # noqa: E731
        found = stored_rows(group, VectorNStep(n, GAMMA, count), act, 40)
    for env in range(count):
        alone = OneOfAPool(derive_seed(0, "training", 0, 0) // 2 + env, limit)
        assert found[env].tolist() == obvious_rows(alone, act, 40, n, idles=True).tolist()


def of(kind, name, **options):
    return lambda num_envs=3: KINDS[kind](lambda: gym.make(name, **options), num_envs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["toy_envs:Reach-v0", "task_envs:Target-v0"])
def test_it_trains_with_every_add_on_resumes_and_plays(kind, name, capsys):
    words = EVERYTHING.split()
    add_ons = {key.lstrip("-"): value for key, value in zip(words[::2], words[1::2], strict=True)}
    env = of(kind, name)
    folder = run.train(env=env, eval_runs=4, normalize=1, return_scale=1, **SMALL, **add_ons)
    assert json.loads((folder / "config.json").read_text())["worker"] == 3
    assert np.mean(run.evaluate(folder, env, eval_runs=4)) == pytest.approx(
        rows(folder)[-1]["eval_return"]
    )
    before = len(replay_rows(folder))
    run.train(env=env, resume=folder, frames=120)
    assert rows(folder)[-1]["frame"] == 120
    assert len(replay_rows(folder)) >= before + 24
    assert "cannot be replayed, so it starts new episodes" in capsys.readouterr().err


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mask", ["info", "observation", "method"])
def test_masks_are_obeyed(kind, mask):
    if mask == "method" and "tensors" in kind:
        mask = "info"
    folder = run.train(env=of(kind, "simulators:Menu-v0", mask=mask), **SMALL)
    assert run.load_policy(folder).task.mask  # and the env raises at an illegal action


@pytest.mark.parametrize("kind", ["same step", "tensors"])
def test_images_are_stored_as_a_single_env_gives_them(kind):
    make = lambda: gym.make("task_envs:Blob-v0")  # noqa: E731
    with closing(open_here(Recipe("()", factory=partial(KINDS[kind], make, 2)))) as group:
        first = Collector([group], 0).observations
    seed = derive_seed(0, "training", 0, 0)
    assert np.array_equal(
        first, [group.task.observation(make().reset(seed=seed + i)[0]) for i in (0, 1)]
    )
    assert rows(run.train(env=of(kind, "task_envs:Blob-v0"), **SMALL))[-1]["updates"]


def test_a_missing_last_observation_is_mentioned(capsys):
    run.train(env=of("tensors without the last", "toy_envs:Reach-v0"), **SMALL)
    assert capsys.readouterr().err.count("stands in for it") == 1


def test_one_instance_is_scored_by_its_training_episodes_and_left_open(capsys):
    endings = [[(4, True)]] * 9
    simulator = Tensors(lambda: Scripted(endings + endings), 5)
    folder = run.train(env=simulator, eval_every=40, **SMALL)
    assert [(row["frame"], row["eval_episodes"]) for row in rows(folder)] == [
        (40, 10),
        (80, 20),
        (90, 20),
    ]
    assert (rows(folder)[-1]["eval_length"], rows(folder)[-1]["eval_success"]) == (4, 1)
    assert "latest training episode of each env" in capsys.readouterr().out
    assert not simulator.closed
    assert len(run.evaluate(folder, simulator, eval_runs=7)) == 7


@pytest.mark.parametrize(
    "flags",
    [
        "-env envpool:Pendulum-v1 -w 8 --eval_runs 3",
        "-env vector:CartPole-v1 -w 8",
        """-env batched_envs:Robots-v0 --action_bound 1 """
        """--env_kwargs '{"num_envs": 8, "unbounded": true}'""",
        slow("-env envpool:CheetahRun-v1 -w 8 --hogwild 2 --eval_max_steps 5"),
    ],
)
def test_from_the_command_line(train, sackit, flags):
    folder = train(f"{flags} -frames 160")
    assert checkpoint(folder)["flags"]["worker"] == 8
    assert rows(folder)[-1]["updates"] > 0
    score = float(sackit(f"--saved_model {folder}").split("return ")[-1].split()[0])
    assert score == pytest.approx(rows(folder)[-1]["eval_return"], abs=0.02)
    sackit(f"--resume {folder} -frames 200")


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("-env envpool:Pendulm-v1", "Nearest: Pendulum-v1"),
        ("-env envpool:Pendulum-v1 --frame_stack 2", "--frame_stack works on one env at a time"),
        ("-env envpool:Pendulum-v1 --her", "--her works on one env at a time"),
        ("-env envpool:Pendulum-v1 --vector process", "Leave them out"),
        (
            """-env envpool:Pendulum-v1 -w 4 --eval_runs 4 --env_kwargs '{"batch_size": 2}'""",
            "batch_size",
        ),
        ("""-env batched_envs:Robots-v0 --env_kwargs '{"unbounded": true}'""", "--action_bound 1"),
        ("""-env batched_envs:Robots-v0 -w 3 --env_kwargs '{"num_envs": 2}'""", "Leave -w out"),
        ("-env CartPole-v1 --action_bound 1", "is for continuous actions"),
    ],
)
def test_what_cannot_work_is_refused_with_the_remedy(sackit, tmp_path, flags, remedy):
    assert remedy in sackit(f"{flags} -frames 10", status=2)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("flags", "batch", "rate"),
    [
        ("-w 4", 1024, "0.25"),
        ("-w 4 --preset fast", 128, "1"),
        ("-w 4 --preset fast -bs 64", 256, "0.25"),
        ("-w 128 -env envpool:Pendulum-v1", 512, "0.0312"),
        ("-w 128 -env envpool:Pendulum-v1 -bs 64 --updates 1", 64, "0.00781"),
    ],
)
def test_batch_and_updates_suit_the_number_of_envs(sackit, flags, batch, rate):
    assert f"batch {batch}, {rate} updates per frame" in sackit(f"{flags} -frames 0 --eval_runs 0")


def test_plain_w_says_when_it_makes_a_huge_batch(sackit):
    assert "multiplies the batch to 4352" in sackit("-w 17 -frames 0 --eval_runs 0")


@pytest.mark.parametrize("kind", ["next step", "same step", "no autoreset", "tensors"])
def test_repeated_actions_give_the_rows_of_a_single_env(kind):
    make = partial(Scripted, [[(7, False), (2, True), (6, True)]] * 2)
    recipe = Recipe("()", factory=partial(KINDS[kind], make, 2), action_repeat=3)
    with closing(open_here(recipe)) as group:
        found = stored_rows(group, VectorNStep(1, GAMMA, 2), partial(policy, envs=range(2)), 12)
    for env in range(2):
        act = lambda seen, env=env: policy(seen[None], [env])[0]  # noqa: E731
        alone = obvious_rows(ActionRepeat(make(), 3), act, 12, 1, kind == "next step")
        assert found[env].tolist() == alone.tolist()
