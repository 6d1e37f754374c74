"""Envs that differ from what a stored policy, their own spaces or --her expect."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import replay_rows, rows, weights

import run
from agents.errors import RunError, UserError

SMALL = {
    "layer_size": 8,
    "bs": 7,
    "learning_starts": 20,
    "frames": 40,
    "repm": 9999,
    "vector": "sync",
}
UNIT = spaces.Box(-1, 1, (1,))


class Made(gym.Env):
    """Ten steps of whatever `see(env)` gives."""

    def __init__(self, space, see, actions=UNIT, pay=lambda env, action: 0.0, info=dict):
        self.observation_space, self.action_space = space, actions
        self.see, self.pay, self.info = see, pay, info

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.at = 0, self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.see(self), {}

    def step(self, action):
        reward, self.time = self.pay(self, action), self.time + 1
        self.at = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.see(self), reward, self.time == 10, False, self.info()


def follow(keys=("a", "b"), reach=1):
    space, actions = spaces.Dict([(key, UNIT) for key in keys]), spaces.Box(-reach, reach, (1,))
    return lambda: Made(
        space, lambda e: {"a": e.at, "b": e.at * 0}, actions, lambda e, action: e.at[0] * action[0]
    )


def test_reordered_keys_change_nothing_for_a_stored_policy(capsys):
    whole, broken = (run.train(env=follow(), **SMALL | {"frames": n}) for n in (60, 40))
    assert run.evaluate(whole, follow("ba")) == [rows(whole)[-1]["eval_return"]]
    warm = run.train(env=follow("ba"), init_from=whole, frames=0, vector="sync")
    assert rows(warm)[0]["eval_return"] == rows(whole)[-1]["eval_return"]
    assert weights(run.train(env=follow("ba"), resume=broken, frames=60)) == weights(whole)
    assert "stored policy" not in capsys.readouterr().err
    run.evaluate(whole, follow(reach=3))
    assert "action is Box(-3.0, 3.0, (1,), float32), and was Box(-1.0" in capsys.readouterr().err
    policy = run.load_policy(whole)
    seen = policy.wrap(follow("ba")()).reset(seed=0)[0]
    assert policy.act(dict(reversed(seen.items()))) == policy.act(seen)
    with pytest.warns(UserWarning, match="action is Box"):
        policy.wrap(follow(reach=3)())


class Goals(Made):
    def __init__(self, judge, **options):
        space = spaces.Dict(achieved_goal=UNIT, desired_goal=UNIT)
        super().__init__(space, self.goals, **options)
        self.compute_reward = judge

    def goals(self, _):
        return {"achieved_goal": self.at, "desired_goal": np.float32([self.time])}


def test_her_takes_batches_only_a_goal_that_moves_on_and_a_reused_info():
    effort = np.zeros(1)

    def pay(env, action):  # for the goal that it had before the step
        effort[:] = action
        return -10 * (env.time > 0) - env.time + effort[0]

    def judge(achieved, desired, infos):
        return -10 * (desired[:, 0] >= 1) - desired[:, 0] + infos[0]["effort"]

    make = lambda: Goals(judge, pay=pay, info=lambda: {"effort": effort})  # noqa: E731
    _, goal, action, reward, *_ = replay_rows(run.train(env=make, her=1, **SMALL)).T
    assert len(reward) == 200
    assert reward == pytest.approx(-10 * (goal >= 1) - goal + action, abs=1e-5)


@pytest.mark.parametrize("goes_on", [False, True])
def test_her_takes_a_prize_to_end_the_episode_until_a_real_success_goes_on(goes_on):
    judge = lambda achieved, desired, info: float((achieved == desired).all())  # noqa: E731

    class Prize(Goals):
        def goals(self, _):
            return {"achieved_goal": self.at, "desired_goal": self.at + (not goes_on)}

    make = lambda: Prize(judge, pay=lambda *_: goes_on, info=lambda: {"is_success": goes_on})  # noqa: E731
    *_, reward, _, _, discount = replay_rows(run.train(env=make, her=1, **SMALL)).T
    assert (discount[reward == 1] > 0).any() == goes_on


@pytest.mark.parametrize(
    ("judge", "problem"),
    [(lambda env: 0.0, "no other goal has changed"), (lambda env: env.np_random.random(), "draws")],
)
def test_her_says_when_it_cannot_work(capsys, judge, problem):
    def make():
        env = Goals(lambda *_: judge(env))
        return env

    run.train(env=make, her=1, **SMALL | {"frames": 110})
    assert problem in capsys.readouterr().err


def doors(how):
    def pay(env, action):
        assert action == env.time % 3 or how == "late"
        return 0.0

    def see(env):
        legal = np.arange(98 if how == "cube" else 3) == env.time % 3
        if how == "array":
            env.action_masks = legal
        return {"at": env.at, "action_mask": legal.reshape(7, 7, 2)} if how == "cube" else env.at

    cube = spaces.Dict(at=UNIT, action_mask=spaces.MultiBinary((7, 7, 2)))
    space, count = (cube, 98) if how == "cube" else (UNIT, 3)
    env = Made(space, see, spaces.Discrete(count), pay, lambda: {"action_mask": [1, 0, 0]})
    if how == "array":
        env.action_masks = np.ones(3, bool)
    if how == "method":
        env.action_masks = lambda: np.eye(3)[np.arange(10) % 3][env.time]
    return env


@pytest.mark.parametrize("how", ["array", "cube", "method"])
def test_a_mask_is_obeyed(how):
    assert run.load_policy(run.train(env=lambda: doors(how), **SMALL)).task.mask


def short_mask():
    space = spaces.Dict(at=UNIT, action_mask=spaces.MultiBinary(2))
    return Made(
        space, lambda e: {"at": e.at, "action_mask": [1, 0]}, spaces.Discrete(3), lambda *_: 0
    )


@pytest.mark.parametrize(
    ("env", "words"),
    [(lambda: doors("late"), "not in reset"), (short_mask, "has 2 numbers, and needs 3")],
)
def test_a_mask_that_cannot_be_obeyed_stops_the_run_unless_masks_are_off(env, words):
    with pytest.raises((UserError, RunError), match=f"{words}.*--masks 0"):
        run.train(env=env, **SMALL)
    assert run.evaluate(run.train(env=env, masks=False, **SMALL), env)


PICTURE = spaces.Box(0, 1, (32, 32, 1))


@pytest.mark.parametrize(
    ("env", "named"),
    [
        (Made(spaces.Dict(gear=spaces.Discrete(4)), lambda e: {"gear": -(e.time == 3)}), "gear is"),
        (Made(PICTURE, lambda e: np.full((32, 32, 1), np.nan if e.time else 0)), "a pixel of"),
        (Made(UNIT, lambda e: e.at, pay=lambda *_: np.ones(2)), "the reward is"),
    ],
)
def test_a_value_that_does_not_fit_is_named(env, named):
    with pytest.raises(RunError, match=named):
        run.train(env=env, **SMALL)


def test_images_that_use_a_sliver_of_their_range_are_mentioned(capsys):
    env = Made(PICTURE, lambda e: np.full((32, 32, 1), 0.01, np.float32))
    run.train(env=env, **SMALL | {"frames": 200, "learning_starts": 999})
    assert "uses a sliver of the range" in capsys.readouterr().err


def test_demonstrations_in_other_units_are_mentioned(capsys):
    steps = {"actions": np.zeros((3, 1)), "rewards": np.ones(3), "dones": np.ones(3)}
    np.savez("it.npz", obs=np.full((3, 1), 255.0), **steps)
    run.train(env=Made(UNIT, lambda e: e.at), demos="it.npz", **SMALL)
    assert "Are its units the env's?" in capsys.readouterr().err


def test_a_plane_of_floats_is_told_what_makes_it_an_image():
    plane = spaces.Box(0, 1, (40, 40))
    with pytest.raises(UserError, match="once it has a channel axis"):
        run.train(env=lambda: Made(plane, lambda _: plane.low), encoder="small", **SMALL)
