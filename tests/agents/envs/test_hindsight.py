import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small import train
from support import replay_rows

GOAL = spaces.Box(0, 3, (1,))


class Corridor(gym.Env):
    """It starts in cell 0, which no rescaling moves, and pays minus the distance to the goal."""

    observation_space = spaces.Dict(achieved_goal=GOAL, desired_goal=GOAL)
    action_space = spaces.Box(-1, 1, (1,))

    def seen(self):
        return {"achieved_goal": np.float32([self.cell]), "desired_goal": np.float32([self.goal])}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        self.goal = self.np_random.integers(1, 4)
        self.time = 0
        return self.seen(), {}

    def step(self, action):
        self.cell = np.clip(self.cell + np.sign(action[0]), 0, 3)
        self.time += 1
        return self.seen(), -abs(self.cell - self.goal), False, self.time == 6, {}


class Scaled(gym.ObservationWrapper):
    """It changes the goals, and not `compute_reward`."""

    def __init__(self, env, scale, shift):
        super().__init__(env)
        self.scale = scale
        self.shift = shift
        goal = spaces.Box(shift, 3 * scale + shift, (1,))
        self.observation_space = spaces.Dict(achieved_goal=goal, desired_goal=goal)

    def observation(self, observation):
        return {key: value * self.scale + self.shift for key, value in observation.items()}


class ScaledWithItsOwnReward(Scaled):
    def compute_reward(self, achieved, desired, info):
        return self.env.compute_reward(achieved / self.scale, desired / self.scale, info)


@pytest.mark.parametrize("wrapper", [Scaled, ScaledWithItsOwnReward])
@pytest.mark.parametrize(("scale", "shift"), [(4, 0), (0.25, 0), (1, 2), (4, -6)])
def test_relabelled_rewards_are_the_envs_own_under_a_wrapper_that_rescales_goals(
    wrapper, scale, shift
):
    rows = replay_rows(train(lambda: wrapper(Corridor(), scale, shift), her=True))
    rewards, achieved, desired = rows[:, 3:6].T
    assert len(rows) == 30 * 5
    np.testing.assert_allclose(rewards, -abs(achieved - desired) / scale, atol=1e-6)


class Holding(Corridor):
    """Its `compute_terminated` counts the steps on the goal, in a number."""

    def reset(self, **options):
        self.held = 0
        self.truly_held = 0
        return super().reset(**options)

    def compute_terminated(self, achieved, desired, info):
        self.held += int(np.array_equal(achieved, desired))
        return self.held > 100

    def step(self, action):
        assert self.held == self.truly_held
        observation, *outcome = super().step(action)
        self.compute_terminated(*observation.values(), {})
        self.truly_held = self.held
        return observation, *outcome


def test_a_counter_in_compute_terminated_is_put_back_with_a_warning(capsys):
    train(Holding, her=True)
    assert "changes the env's 'held', which is put back" in capsys.readouterr().err


@pytest.mark.parametrize("counter", [[0], {0: 0}, np.zeros(1)], ids=["list", "dict", "array"])
def test_a_counter_that_changes_in_place_gets_a_warning(capsys, counter):
    class Tallying(Corridor):
        def __init__(self):
            self.calls = counter.copy()

        def compute_terminated(self, achieved, desired, info):
            self.calls[0] += 1
            return False

    train(Tallying, her=True)
    assert "changes the env's 'calls'" in capsys.readouterr().err


def test_an_env_that_judges_without_side_effects_gets_no_warning(capsys):
    class Pure(Corridor):
        def __init__(self):
            self.table = {"unknown": np.full(2, np.nan), "layers": [np.zeros(2), object()]}

        def compute_terminated(self, achieved, desired, info):
            return False

    train(Pure, her=True)
    assert "cannot be trusted" not in capsys.readouterr().err
