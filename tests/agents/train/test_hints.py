from types import SimpleNamespace

import numpy as np
import pytest

from agents import api


def said(capsys, rewards, discounts=0.99, actions=0.5, value=0.0):
    """Over 30,000 rows."""
    scale = api.ReturnScale()
    scale.largest.fill_(100)
    learner = SimpleNamespace(returns=api.HistogramReturn(api.EvenBins(9)), preparations=[scale])
    trainer = SimpleNamespace(learner=learner, latest={"policy/Q": value})
    hint = api.TroubleHint(api.Settings(), SimpleNamespace(continuous=1), trainer)
    columns = [np.resize(x, 100) for x in (0, actions, rewards, 0, discounts)]
    columns[1] = columns[1][:, None]
    for _ in range(300):
        hint.see(api.Experience(columns, np.zeros(100)))
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"rewards": 0, "discounts": [0.99, 0]}, "No reward"),
        (
            {"rewards": [-1.5, -1], "discounts": [0.25, 0.5]},
            "No reward",
        ),  # a 2-step and a 1-step row
        ({"rewards": [0, 1], "actions": [1, -0.995]}, "100% of the latest actions"),
        (
            {"rewards": [0, 0.2], "value": 4.9},
            "edge of --bins (4.9), and the rewards give about 0.5",
        ),
        ({"rewards": [0, 0.2], "value": -4.9}, "edge of --bins"),
    ],
)
def test_trouble_is_named_once(capsys, rows, words):
    [line] = said(capsys, **rows).splitlines()
    assert words in line


@pytest.mark.parametrize(
    "rows",
    [
        {"rewards": 1, "discounts": [0.99] * 49 + [0]},  # as in CartPole
        {"rewards": [0] * 99 + [1]},
        {"rewards": [0, 1], "actions": [1, -1, 1, 0.7]},
        {"rewards": [0.9, 1], "value": 4.9},
    ],
)
def test_a_healthy_run_hears_nothing(capsys, rows):
    assert not said(capsys, **rows)


def test_a_real_run_says_it(sackit):
    flags = "-env MountainCar-v0 -layer_size 4 -bs 4 --updates 0.01 -frames 3100 --tuned 0"
    assert sackit(flags).count("No reward") == 1


def pace_hint(capsys, speed, rewards, limit=4000):
    task = SimpleNamespace(name="The plant", images=[], mask=None, max_steps=limit)
    hint = api.PaceHint(api.Settings(), task)
    observations = np.sin(speed * np.arange(3000))[:, None] * [1e-6, 0, 1e3]
    for rows in zip(observations, np.resize(rewards, 3000), strict=True):
        hint.see(api.Experience.of([(rows[0], 0, rows[1], 0, 0.99)]))
    return capsys.readouterr().err


def test_a_fine_time_step_and_lumps_get_the_repeat_that_cures_them(capsys):
    # A sine's median change is 0.71 times its speed, and its deviation by quantiles is 0.88.
    assert "--action_repeat 10." in pace_hint(capsys, speed=0.0126, rewards=1)
    assert "every 20 steps" in (said := pace_hint(capsys, speed=0.3, rewards=[0] * 19 + [1]))
    assert "--action_repeat 4." in said


def test_a_brisk_task_and_a_reward_at_the_end_need_no_repeat(capsys):
    assert not pace_hint(capsys, speed=0.1, rewards=1)
    assert not pace_hint(capsys, speed=0.01, rewards=1, limit=100)
    assert not pace_hint(capsys, speed=0.3, rewards=[0] * 49 + [1], limit=50)
