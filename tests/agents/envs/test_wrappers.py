import numpy as np
from toy_envs import Clock, Nested

from agents.envs.wrappers import shaped


def test_a_stack_holds_the_last_frames_of_this_episode_though_the_env_reuses_its_array():
    env = shaped(Clock(), {"frame_stack": 3})
    for seed in (3, 7):
        assert env.reset(seed=seed)[0].tolist() == [[seed, 0]] * 3
        stacks = [env.step(np.zeros(3))[0][:, 1].tolist() for _ in range(3)]
        assert stacks == [[0, 0, 1], [0, 1, 2], [1, 2, 3]]


def test_nested_observations_stack_part_by_part():
    env = shaped(Nested(), {"frame_stack": 4})
    observation, _ = env.reset(seed=0)
    assert env.observation_space.contains(observation)
    assert observation["size"].shape == (4, 3)
    assert len(observation["extra"][0]) == 4


def test_a_repeated_action_sums_its_rewards_and_stops_with_the_episode():
    env = shaped(Clock(), {"action_repeat": 3})
    env.reset(seed=1)  # 5 steps long
    assert [env.step(np.ones(3))[1:3] for _ in range(2)] == [(9, False), (6, True)]
