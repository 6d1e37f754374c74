import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import rows, task_env, weights
from task_envs import Target

from agents.envs.hindsight import Hindsight
from agents.envs.layout import Layout
from agents.ipc.wire import array_hook, split_arrays
from buffers import HindsightWindow, NStep


def obvious_row(episode, now, goal, n, env):
    """Plays the steps again in the mind, with the other goal."""
    total, discount = 0.0, 1.0
    for _, _, after in episode[now : now + n]:
        reached, crashed = np.linalg.norm(after[:2] - goal) <= env.radius, after[0] > env.wall
        total += discount * (reached - 1.0 - 2 * crashed)
        discount *= 0.0 if reached or crashed else 0.9
        if not discount:
            break
    before, action, _ = episode[now]
    before, after = (np.r_[row[:2], goal, row[4:]] for row in (before, after))
    return before, action, total, after, discount


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 3), st.booleans(), st.integers(3, 12))
def test_relabelled_rows_are_the_obvious_ones(seed, n, goals, says_when, longest):
    def new_window():
        return HindsightWindow(NStep(n, 0.9), (0, 2), (2, 4))

    inner, rng, window = Target(0.3, 0.9, says_when), np.random.default_rng(seed), new_window()
    env, layout = Hindsight(inner, goals, n), Layout(inner.observation_space)
    if not says_when:  # as after a real success
        window.lowest_win = 0.0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agents.envs.hindsight.LONGEST", longest)
        seen, episode, stretches = layout.row(env.reset(seed=seed)[0]), [], 0
        while stretches < 4:
            action = rng.uniform(-1, 1, 2)
            raw, reward, terminated, truncated, info = env.step(action)
            episode.append((seen, action, seen := layout.row(raw)))
            window.push(*episode[-1][:2], reward, seen, terminated, truncated)
            text, window = json.dumps(split_arrays(window.state(), arrays := [])), new_window()
            window.load_state(json.loads(text, object_hook=array_hook(arrays.__getitem__)))
            if relabelled := window.relabel(info):
                assert len(relabelled) == goals * len(episode)
                for index, row in enumerate(relabelled):
                    now, goal = index // goals, row[0][2:4]
                    assert any((after[:2] == goal).all() for _, _, after in episode[now:])
                    if says_when or not (info["is_success"] and seen[0] > inner.wall):
                        for ours, theirs in zip(
                            row, obvious_row(episode, now, goal, n, inner), strict=True
                        ):
                            np.testing.assert_allclose(ours, theirs)
                episode, stretches = [], stretches + 1
            if terminated or truncated:
                seen = layout.row(env.reset(seed=seed + stretches)[0])


def test_it_learns_with_the_add_ons_where_plain_sac_does_not(train):
    flags = f"{task_env('Target', says_when=False, radius=0.08)} -layer_size 64 -bs 64 -repm 1e5"
    flags += " -lr_a 3e-3 -lr_c 3e-3 -g 0.9"
    flags += (
        " --initial_alpha 0.1 -eval_runs 30 -per 1 -ere 1 -n_step 2 -w 2 -frames 1600 --updates 2"
    )
    ours, plain = (rows(train(f"{flags} --her {her}"))[-1]["eval_success"] for her in (1, 0))
    assert ours > plain + 0.3


def test_it_resumes_exactly_wherever_the_envs_run(train, sackit):
    flags = f"{task_env('Target')} --her -n_step 3 -w 2 --frame_stack 2 -repm 100"
    folder = train(f"{flags} -frames 34")
    sackit(f"--resume {folder} -frames 60 --vector process")
    assert weights(folder) == weights(train(flags))


def test_it_takes_the_preset_on_a_single_instance(train):
    assert rows(train(f"{task_env('Target')} --her --preset fast --eval_env training"))[-1][
        "updates"
    ]


def test_an_env_without_goals_is_told_what_it_lacks(sackit):
    printed = sackit("--her", status=2)
    assert "'achieved_goal'" in printed
    assert "compute_reward" in printed
    assert "conflict" in sackit(f"{task_env('Target')} --her --action_repeat 2", status=2)
