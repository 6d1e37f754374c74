"""Simulators that do not say how they reset."""

import gymnasium as gym
import numpy as np
import pytest
from support import replay_rows, rows

import run
from agents.collect.tally import Rounds
from agents.errors import RunError, UserError

FLAGS = {"layer_size": 8, "bs": 8, "learning_starts": 300, "frames": 300, "tuned": 0}


class Counter:
    """Observes the steps of its episode. Env i has a time limit of 5 + i."""

    single_observation_space = single_action_space = gym.spaces.Box(-99, 99, (1,))

    def __init__(self, habit, pays=1.0, is_blind=False, takes_options=True, num_envs=3):
        self.habit, self.pays, self.is_blind, self.num_envs = habit, pays, is_blind, num_envs
        self.limits = 5 + np.arange(num_envs)
        if not takes_options:
            self.reset = lambda seed=None: Counter.reset(self)

    def seen(self):
        return self.time[:, None] * (not self.is_blind)

    def reset(self, seed=None, options=None):
        self.time = self.time * ~options["reset_mask"] if options else np.zeros(self.num_envs)
        return self.seen(), {}

    def step(self, actions):
        idle = (self.time >= self.limits) & (self.habit == "next")
        self.time = (self.time + 1) * ~idle
        late = self.time >= self.limits
        self.time *= ~(late & (self.habit == "same"))
        return self.seen(), self.pays * ~idle, late & False, late, {}


@pytest.mark.parametrize("pays", [0.0, 1.0])
@pytest.mark.parametrize("habit", ["same", "next", "never"])
def test_the_habit_is_found_and_no_row_spans_a_reset(habit, pays):
    table = replay_rows(run.train(env=Counter(habit, pays), **FLAGS))
    is_a_stand_in = (table[:, 3] == table[:, 0]) & (table[:, 0] >= 4) & (habit == "same")
    assert ((table[:, 3] == table[:, 0] + 1) | is_a_stand_in).all()
    assert (table[:, 2] == pays).all()
    assert len(table) == (300 - 16 - 14 - 12 if habit == "next" else 300)
    assert table[:, 0].max() == 6


def test_one_that_can_only_reset_all_envs_cuts_the_others_short():
    table = replay_rows(run.train(env=Counter("never", takes_options=False), **FLAGS))
    assert len(table) == 300
    assert (table[:, 3] == table[:, 0] + 1).all()
    assert table[:, 3].max() == 5


def test_and_is_scored_on_whole_episodes():
    def make(num_envs=3):
        return Counter("never", takes_options=False, num_envs=num_envs)

    assert run.evaluate(run.train(env=make, **FLAGS), make, eval_runs=3) == [5, 6, 7]


def test_a_bonus_on_the_step_that_only_resets_does_not_mislead():
    class Generous(Counter):
        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, rewards + 0.1, *rest

    table = replay_rows(run.train(env=Generous("next"), **FLAGS))
    assert (table[:, 3] == table[:, 0] + 1).all()


def test_one_that_shows_nothing_needs_the_flag():
    with pytest.raises(RunError, match="--autoreset"):
        run.train(env=Counter("next", pays=0.0, is_blind=True), **FLAGS)
    told = run.train(env=Counter("next", pays=0.0, is_blind=True), autoreset="next", **FLAGS)
    assert len(replay_rows(told)) == 258


@pytest.mark.parametrize("told", ["same", "next"])
def test_a_wrong_flag_is_noticed(told):
    with pytest.raises(RunError, match="has not been reset"):
        run.train(env=Counter("never"), autoreset=told, **FLAGS)


def test_a_round_has_one_episode_of_each_env_however_often_others_end():
    rounds = Rounds(2)
    for ended in [{0: 1.0}, {0: 2.0}, {0: 3.0}, {1: 40.0}]:
        rounds.add(ended)
    assert rounds.latest() == [1, 40]
    for ended in [{0: 5.0}, {1: 60.0}, {0: 7.0}]:  # the 5 began before the second round did
        rounds.add(ended)
    assert rounds.latest() == [1, 40, 60, 7]


def test_episodes_are_staggered_and_the_shortened_ones_are_not_scored():
    class Legged(Counter):
        max_episode_length = 20
        episode_length_buf = property(lambda self: self.time)

    simulator = Legged("same", num_envs=32)
    simulator.limits[:] = 20
    folder = run.train(env=simulator, **FLAGS | {"frames": 32 * 45, "learning_starts": 32 * 44})
    assert len(set(simulator.time)) > 10
    assert (rows(folder)[-1]["eval_return"], rows(folder)[-1]["eval_episodes"]) == (20, 32)


def test_too_many_envs_are_refused_before_any_is_made():
    with pytest.raises(UserError, match="at most 16,384"):
        run.train(env=lambda num_envs: 1 / 0, env_kwargs={"num_envs": 20_000})


@pytest.mark.parametrize(
    ("flags", "keys"), [({}, ["policy"]), ({"privileged": None}, ["critic", "policy"])]
)
def test_the_critic_group_is_kept_from_the_actor_unless_it_is_asked_for(flags, keys):
    class Groups(Counter):
        box = Counter.single_action_space
        single_observation_space = gym.spaces.Dict(critic=box, policy=box)

        def seen(self):
            return dict.fromkeys(("critic", "policy"), self.time[:, None] * 1)

    folder = run.train(env=Groups("never"), **FLAGS | flags)
    for later in ({"resume": folder}, {"config": folder}, {"init_from": folder}):
        again = run.train(env=Groups("never"), **later | {"frames": 330})
        assert list(run.load_policy(again).task.observation_space) == keys
