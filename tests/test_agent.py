"""`run.Agent`, in the loops that users write."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import ROOT, checkpoint, replay_rows, weights

import run
from agents.api import UserError, derive_seed
from agents.state import as_arrays

SMALL = {"layer_size": 8, "bs": 8, "learning_starts": 20, "repm": 1000, "threads": 1}


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=15)


def agent_for(env, **flags):
    return run.Agent(env.observation_space, env.action_space, **SMALL | flags)


def drive(agent, env, steps, override=None):
    episode, over = 0, True
    for _ in range(steps):
        if over:
            seen, _ = env.reset(seed=derive_seed(0, "training", 0, episode))
            episode += 1
        action = agent.act(seen)
        action = action if override is None else override(action)
        following, reward, terminated, truncated, _ = env.step(action)
        agent.observe(seen, action, reward, following, terminated, truncated)
        seen, over = following, terminated or truncated


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("Pendulum-v1", {"preset": "fast"}),
        ("Pendulum-v1", {"per": 1, "n_step": 3, "frame_stack": 2}),
        ("CartPole-v1", {"recurrent": 4, "sequence": 4}),
    ],
)
def test_an_obvious_loop_ends_on_the_weights_of_train(name, flags):
    def make():
        return gym.make(name, max_episode_steps=15)

    with agent_for(env := make(), max_episode_steps=15, frames=70, **flags) as agent:
        drive(agent, env, 70)
    trained = run.train(env=make, frames=70, eval_runs=0, **SMALL | flags)
    assert weights(agent.folder) == weights(trained)


def test_it_stores_the_action_that_was_applied():
    with agent_for(env := pendulum()) as agent:
        drive(agent, env, 30, override=lambda action: action.clip(-0.5, 0.5))
        agent.observe(np.zeros(3), [2.0], 1.0, np.ones(3), False, False)  # with no act at all
    rows = replay_rows(agent.folder)
    assert abs(rows[:30, 3]).max() == 0.25
    assert rows[30].tolist() == pytest.approx([0, 0, 0, 1, 1, 1, 1, 1, 0.99])


def test_the_history_holds_the_applied_actions_and_starts_empty():
    with agent_for(pendulum(), action_history=2) as agent:
        for torque, over in [(2.0, False), (-1.0, False), (0.5, True), (1.0, False)]:
            agent.act(np.zeros(3))
            agent.observe(np.zeros(3), [torque], 0, np.zeros(3), False, over)
    assert replay_rows(agent.folder)[:, 3:5].tolist() == [[0, 0], [0, 1], [1, -0.5], [0, 0]]


def test_a_loaded_policy_keeps_a_history_of_choices(train):
    policy = run.load_policy(train("-env CartPole-v1 --action_history 1 --frame_stack 2"))
    env = policy.wrap(gym.make("CartPole-v1"))
    action = policy.act(env.reset(seed=0)[0])
    assert env.step(action)[0]["last_actions"].tolist() == np.eye(2)[action].tolist()


def test_a_bad_call_is_explained_and_changes_nothing():
    with agent_for(env := pendulum()) as agent, torch.no_grad():
        seen = np.zeros(3)
        with pytest.raises(UserError, match="nan at position 1"):
            agent.act([0, np.nan, 0])
        action = agent.act(seen)
        for words, call in {
            "twice": lambda: agent.act(seen),
            "does not fit": lambda: agent.observe(seen, action, 0, seen[:2], False, False),
            "finite number": lambda: agent.observe(seen, action, np.inf, seen, False, False),
            r"\[2.1\] is not in": lambda: agent.observe(seen, [2.1], 0, seen, False, False),
            r"\[1, 1\] is not in": lambda: agent.observe(seen, [1, 1], 0, seen, False, False),
        }.items():
            with pytest.raises(UserError, match=words):
                call()
        agent.observe(seen, action, 0, seen, False, True)
        drive(agent, env, 29)
    assert len(replay_rows(agent.folder)) == 30
    with pytest.raises(UserError, match="closed"):
        agent.act(seen)


def test_an_exception_saves_the_run_which_resumes_and_exports(tmp_path):
    with pytest.raises(KeyboardInterrupt), agent_for(env := pendulum(), n_step=2) as agent:
        drive(agent, env, 40)
        raise KeyboardInterrupt
    assert checkpoint(agent.folder)["loop"]["frames"] == 40
    with run.Agent(env.observation_space, env.action_space, resume=agent.folder) as again:
        drive(again, env, 15)
    assert len(replay_rows(again.folder)) == 55
    run.evaluate(agent.folder, export="policy.c")
    assert (tmp_path / "policy.h").exists()


def test_the_callers_process_keeps_its_settings():
    before = torch.get_num_threads(), torch.get_rng_state()
    with agent_for(env := pendulum()) as agent:
        drive(agent, env, 25)
        assert torch.get_num_threads() == before[0]
        assert torch.equal(torch.get_rng_state(), before[1])


def test_the_manuals_example_takes_over_from_its_controller():
    page = (ROOT / "docs/own-loop.md").read_text()
    names = {}
    exec(
        page.split("```python")[1].split("```")[0].replace("import sackit", "import run as sackit"),
        names,
    )
    costs = names["costs"]
    assert np.mean(costs[-10:]) < 0.7 * np.mean(costs[:40])


def watch_then_act(agent, watched, own):
    """Returns the agent's actions, after it has watched a controller that gives 0.2 x + 0.5."""
    rng, actions = np.random.default_rng(0), []
    for step in range(watched + own):
        seen = rng.uniform(-1, 1, 3)
        action = 0.2 * seen[:1] + 0.5
        if step >= watched:
            actions.append(agent.act(seen) - action)
        agent.observe(seen, action + (actions[-1] if actions else 0), 0.0, seen, False, False)
    return np.abs(actions)


def test_an_agent_that_has_watched_a_controller_stays_near_it_also_after_resuming():
    flags = {"preset": "fast", "layer_size": 32, "bs": 64}
    with agent_for(env := pendulum(), **flags) as agent:
        assert watch_then_act(agent, 900, 50).max() < 0.15
    with run.Agent(env.observation_space, env.action_space, resume=agent.folder) as again:
        assert watch_then_act(again, 0, 200).max() < 0.2


def test_taking_over_too_soon_is_warned_of(caplog):
    with agent_for(pendulum()) as agent:
        watch_then_act(agent, 30, 1)
    assert "before it has learned to copy" in caplog.text


@pytest.mark.parametrize("realtime", [False, True])
def test_in_a_state_that_it_has_never_seen_it_keeps_to_the_controllers_range(realtime):
    with agent_for(pendulum(), learning_starts=100, layer_size=8, realtime=realtime) as agent:
        watch_then_act(agent, 300, 0)
        if realtime:
            agent._loop.trainer.order({"start": as_arrays(agent._supervisor.learner.state_dict())})
            agent._loop.trainer.read(waits=True)
        for seen in np.random.default_rng(0).normal(0, 100, (20, 3)):
            action = agent.act(seen)
            assert 0.3 - 0.06 < action < 0.7 + 0.06  # half of the deviation, 0.2 / sqrt(3)
            agent.observe(seen, action, 0.0, seen, False, False)


def test_the_radius_widens_only_while_the_agent_earns_what_the_controller_did():
    with agent_for(pendulum(), learning_starts=10_000) as agent:
        watch_then_act(agent, 100, 0)  # its rewards are 0
        apprentice, widenings = agent._loop.trainer.observers["apprentice"], []
        for reward in (-1.0, 0.0, 1.0, -1.0):
            for _ in range(200):
                agent.observe(
                    np.zeros(3), agent.act(np.zeros(3)), reward, np.zeros(3), False, False
                )
            widenings.append(apprentice.widening)
    assert widenings == pytest.approx([1, 1.5, 1.5**2, 0.7 * 1.5**2])


@pytest.mark.parametrize("realtime", [False, True])
def test_an_open_agents_policy_is_loaded_only_once_it_has_been_saved(realtime):
    with agent_for(env := pendulum(), realtime=realtime) as agent:
        drive(agent, env, 40)
        with pytest.raises(UserError, match=r"call its save\(\)"):
            run.load_policy(agent.folder)
        agent.save()
        assert checkpoint(agent.folder)["loop"]["frames"] == 40
        assert run.load_policy(agent.folder).act([1, 0, 0]).shape == (1,)


def test_a_lost_reading_cuts_the_episode_and_invents_no_transition():
    with agent_for(pendulum(), n_step=3, gamma=0.5) as agent:
        for step in range(2):
            seen = np.full(3, step)
            agent.observe(seen, agent.act(seen), 1.0, seen + 1, False, False)
        action = agent.act([2, 2, 2])
        with pytest.raises(UserError, match="cut_episode"):
            agent.observe([2, 2, 2], action, 1.0, [np.nan, 0, 0], False, False)
        agent.cut_episode()
        agent.cut_episode()
        agent.observe([7, 7, 7], agent.act([7, 7, 7]), 5.0, [8, 8, 8], True, False)
    rows = replay_rows(agent.folder)[:, [0, 4, 5, 8]]  # reading, reward, next reading, discount
    assert rows.tolist() == [[0, 1.5, 2, 0.25], [1, 1, 2, 0.5], [7, 5, 8, 0]]


def test_a_history_in_the_envs_units_is_refused_and_a_controller_gets_none(train):
    folder = train("-env Pendulum-v1 --env_kwargs {} --action_history 2")
    policy = run.load_policy(folder)
    with pytest.raises(UserError, match="give a dict"):
        policy.act([1, 0, 0])
    with pytest.raises(UserError, match="outside"):
        policy.act({"observation": [1, 0, 0], "last_actions": [2, 0]})
    assert policy.act({"observation": [1, 0, 0], "last_actions": [1, 0]}).shape == (1,)

    class Damper:
        def __call__(self, seen):
            return [-seen[2]]

    assert run.evaluate(Damper, config=folder) == run.evaluate(Damper(), env="Pendulum-v1")
