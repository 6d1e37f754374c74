"""Tasks that need a memory, a privileged critic or mixed actions. Used as `robot_envs:Id`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Showing(gym.ObservationWrapper):
    """Only these columns. With `privileged`, the whole observation is beside them."""

    def __init__(self, env, columns, privileged=False):
        super().__init__(env)
        whole, self.columns, self.privileged = env.observation_space, columns, privileged
        seen = spaces.Box(whole.low[columns], whole.high[columns], dtype=whole.dtype)
        self.observation_space = spaces.Dict(seen=seen, state=whole) if privileged else seen

    def observation(self, whole):
        return (
            {"seen": whole[self.columns], "state": whole}
            if self.privileged
            else whole[self.columns]
        )


def pendulum_velocity(privileged=False, **options):
    return Showing(gym.make("Pendulum-v1", **options).unwrapped, [2], privileged)


def cheetah_velocities(**options):
    """The body's speed and each joint's, as Ni et al. (2022) chose them."""
    env = gym.make("pybullet_envs_gymnasium:HalfCheetahBulletEnv-v0", **options).unwrapped
    return Showing(env, [3, 4, 5, 9, 11, 13, 15, 17, 19])


class TMaze(gym.Env):
    """A cue at the start tells which way to turn at the end of a corridor. The best return is 1.

    The actions are right, left, up and down. Guessing the turn gives 0.5. The corridor carries the
    agent along, unless it is `steered`, as in Ni et al. (2023). Then each step of it that is not to
    the right costs 1 / `length`, and there is no time to spare.
    """

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(4)

    def __init__(self, length=50, steered=False):
        self.length, self.steered = length, steered

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.at, self.time = self.np_random.choice([-1, 1]), 0, 0
        return np.float32([self.cue, 0]), {}

    def step(self, action):
        self.time += 1
        if self.time > self.length:
            won = self.at == self.length and action == (2 if self.cue > 0 else 3)
            return np.float32([0, 0]), float(won), True, False, {"success": won}
        moves = action == 0 or not self.steered
        self.at += moves
        return np.float32([0, self.at == self.length]), (moves - 1) / self.length, False, False, {}


class Payload(gym.Env):
    """Holds a mass at 0. Its weight and a steady wind are drawn for each episode, and hidden."""

    observation_space = spaces.Dict(
        hidden=spaces.Box(-3, 3, (2,)), sensors=spaces.Box(-np.inf, np.inf, (2,))
    )
    action_space = spaces.Box(-1, 1, (1,))

    def seen(self):
        return {"hidden": np.float32([self.mass, self.wind]), "sensors": np.float32(self.state)}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.mass, self.wind, at = self.np_random.uniform([0.3, -0.7, -1], [3, 0.7, 1])
        self.state = [at, 0]
        return self.seen(), {}

    def step(self, action):
        at, speed = self.state
        speed = 0.95 * speed + 0.2 * (action[0] + self.wind) / self.mass
        self.state = [np.clip(at + 0.2 * speed, -3, 3), speed]
        return self.seen(), -abs(self.state[0]), False, False, {}


class Gripper(gym.Env):
    """Moves a hand to a thing, closes it there, and carries the thing to 0, where it lets go.

    A closed hand that holds nothing cannot move. With `mask`, it cannot close far from the thing.
    """

    observation_space = spaces.Box(-2, 2, (5,))
    action_space = spaces.Dict([("grip", spaces.Discrete(2)), ("arm", spaces.Box(-0.2, 0.2, (2,)))])

    def __init__(self, mask=False):
        self.mask = mask

    def seen(self):
        self.near = np.linalg.norm(self.thing - self.hand) < 0.15
        info = {"action_mask": np.int8([1, self.near])} if self.mask else {}
        return np.float32([*self.hand, *(self.thing - self.hand), self.holds]), info

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, angle = self.np_random.uniform(-1, 1, 2), self.np_random.uniform(0, 2 * np.pi)
        self.thing, self.holds = 0.7 * np.array([np.cos(angle), np.sin(angle)]), False
        return self.seen()

    def step(self, action):
        assert action in self.action_space
        assert self.near or not (self.mask and action["grip"])
        self.holds = bool(action["grip"] and self.near)
        if self.holds or not action["grip"]:
            self.hand = np.clip(self.hand + action["arm"], -1, 1)
        self.thing = self.hand if self.holds else self.thing
        left, (seen, info) = np.linalg.norm(self.thing), self.seen()
        done = bool(left < 0.15 and not self.holds)
        return seen, -left - np.linalg.norm(seen[2:4]) - 0.2, done, False, info | {"success": done}


gym.register("PendulumVelocity-v0", pendulum_velocity, max_episode_steps=200)
gym.register("CheetahVelocities-v0", cheetah_velocities, max_episode_steps=1000)
gym.register("TMaze-v0", TMaze)
gym.register("Payload-v0", Payload, max_episode_steps=100)
gym.register("Gripper-v0", Gripper, max_episode_steps=40)
