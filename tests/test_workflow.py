"""What a script does around a run: its own env, callbacks, stopping early, fine-tuning, metrics."""

import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from simulators import Cart, Doubled
from support import checkpoint, curves, rows, simulator, slow, weights
from task_envs import Target

import run
from agents.errors import UserError
from scripts import report

SMALL = dict(layer_size=16, batch_size=7, learning_starts=20, frames=60, replay_memory=1000)
LEARNS = "-layer_size 32 -bs 64 -lr_a 3e-3 -lr_c 3e-3 -g 0.7 --initial_alpha 0.1 -eval_runs 20"


def in_a_notebook():
    class Local(Cart):
        pass

    return Local


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Cart, {}),
        (lambda: Cart(), {"worker": 2, "vector": "process"}),
        (in_a_notebook(), {"vector": "process"}),
        (Cart(), {}),
        (lambda gain: Cart(gain), {"env_kwargs": {"gain": np.float32(0.5)}}),
    ],
    ids=["class", "lambda", "local class", "object", "arguments"],
)
def test_a_given_env_trains_resumes_and_evaluates_as_a_registered_one(env, options):
    registered = run.train(env="simulators:Cart-v0", **SMALL, **options | {"vector": "sync"})
    folder = run.train(env=env, **SMALL | {"frames": 34}, **options)
    with pytest.raises(UserError, match="Give it again"):
        run.train(resume=folder)
    run.train(env=env, resume=folder, frames=60)
    assert weights(folder) == weights(registered)
    assert run.evaluate(folder, env) == pytest.approx([rows(registered)[-1]["eval_return"]])
    assert run.load_policy(folder).act(np.zeros(3)).shape == (2,)


def test_hogwild_takes_a_lambda():
    assert rows(run.train(env=lambda: Cart(), hogwild=2, **SMALL))[-1]["frame"] >= 60


def test_rays_actors_take_a_lambda_with_goals_and_a_stack():
    options = dict(her=True, frame_stack=2, n_step=2, **SMALL)
    folder = run.train(env=lambda: Target(), actors=1, **options)
    assert checkpoint(folder)["loop"]["trainer"]["replay"]["added"] > 200


def test_an_object_is_neither_copied_nor_closed(events):
    run.train(env=gym.wrappers.TimeLimit(Cart(), 5), **SMALL)
    assert (events().count("make"), events().count("close")) == (1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": Cart(), "worker": 2}, "Give a factory"),
        ({"env": lambda: 3}, "is a int"),
        ({"env_kwargs": {"map": np.zeros(2)}}, "holds a ndarray"),
        ({"env_kwargs": {"file": Path("a")}}, "make the env in a factory"),
        ({"callback": print, "eval_runs": 0}, "needs eval_runs"),
        ({"stop_at": 1, "eval_runs": 0}, "needs evaluations"),
        ({"eval_env": "training", "worker": 2}, "conflict"),
        ({"wrappers": ["os:system"]}, "subclasses of gymnasium.Wrapper"),
        ({"wrappers": [{"simulators:Doubled": {"size": 1}}]}, "Check the arguments in --wrappers"),
        ({"wrappers": ["Doubled"]}, "a JSON list such as"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(UserError, match=message):
        run.train(**options)
    assert not Path("runs").exists()


def test_runs_leave_the_callers_state_alone_and_do_not_depend_on_it():
    def state():
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return generators, torch.get_num_threads(), torch.is_grad_enabled(), set(gym.registry)

    before = state()
    first = run.train(env=Cart, **SMALL)
    assert state() == before
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            second = run.train(env=Cart, **SMALL)
            assert (torch.is_grad_enabled(), torch.get_default_dtype()) == (False, torch.float64)
    finally:
        torch.set_default_dtype(torch.float32)
    assert weights(second) == weights(first)


def test_a_callback_sees_each_row_and_can_end_the_run():
    seen = []
    options = dict(env=Cart, eval_every=20, **SMALL)
    folder = run.train(**options, callback=lambda row: seen.append(row) or row["frame"] == 40)
    assert [{key: row[key] for key in rows(folder)[0]} for row in seen] == rows(folder)
    assert checkpoint(folder)["loop"]["frames"] == 40
    run.train(env=Cart, resume=folder)
    assert weights(folder) == weights(run.train(**options))


def test_a_callback_that_raises_costs_no_learning():
    with pytest.raises(ZeroDivisionError):
        run.train(
            env=Cart, eval_every=20, info="it", callback=lambda r: 0 / (r["frame"] - 40), **SMALL
        )
    assert checkpoint("runs/it")["loop"]["frames"] == 40


def test_stopping_at_a_score_and_fine_tuning_from_there(train, sackit):
    flags = f"{simulator('Cart')} {LEARNS} --normalize -frames 5000 -eval_every 100 --stop_at -2"
    source = train(f"{flags} -info source")
    scores = [row["eval_return"] for row in rows(source)]
    assert max(scores[:-1]) < -2 <= scores[-1]
    assert "larger --stop_at" in sackit(f"--resume {source}")
    assert len(rows(source)) == len(scores)

    again = """--env_kwargs '{"gain": 0.45}' -eval_runs 20 -frames 10"""
    assert "--normalize=1" in sackit(f"--init_from {source} {again} -info tuned")
    assert rows("runs/tuned")[0]["eval_return"] > -2.5
    old, new = checkpoint(source)["learner"], checkpoint("runs/tuned")["learner"]
    for name in ("critic.network.head.weight", "target_critic.network.head.weight", "temperature"):
        assert (new[name] == old[name]).all()
    assert 0 < new["actor.normalizer.count"] - old["actor.normalizer.count"] <= 10
    assert new["actor.network.head.weight.step"] == 0

    sackit(f"--init_from {source}/best.pt {again} -info actor -dist --critics 3")
    assert rows("runs/actor")[0] == rows("runs/tuned")[0]
    assert "same sizes" in sackit(f"--init_from {source} -env Pendulum-v1", status=2)
    assert "Leave out the flags" in sackit(f"--init_from {source} -layer_size 8", status=2)
    assert "Leave out the flags" in sackit(f"--init_from {source} --critics 3", status=2)


@pytest.mark.parametrize("where", ["--vector sync", "--vector process", slow("--hogwild 1")])
def test_length_success_and_info_reach_the_logs_and_the_report(sackit, script, where):
    flags = f"{simulator('Cart', gain=0)} --log_info age,word -eval_runs 40 --log_every 30 -info it"
    assert "info['word']" in sackit(f"{flags} {where}")
    last, env = rows("runs/it")[-1], Cart(0)
    starts = [env.reset(seed=run.api.derive_seed(0, "evaluation", 0, i))[0] for i in range(40)]
    assert last["eval_success"] == np.mean([np.abs(start[:2]).sum() < 0.3 for start in starts])
    assert (last["eval_length"], last["eval_info_age"], last["eval_info_age_mean"]) == (8, 8, 4.5)
    logged = curves("runs/it")
    assert logged["train/length"][-1] == logged["eval/info_age"][-1] == (60, 8)
    assert {"train/success", "eval/success", "train/info_age_mean"} <= logged.keys()
    assert "| success" in script(report, "runs")


def test_wrappers_stack_and_repeat_are_stored_and_honoured(sackit):
    shaping = dict(wrappers=[Doubled], frame_stack=3, action_repeat=2)
    folder = run.train(env="simulators:Cart-v0", **SMALL, **shaping, vector="process")
    policy, total = run.load_policy(folder), 0
    env = policy.wrap(Cart())
    observation, _ = env.reset(seed=run.api.derive_seed(0, "evaluation", 0, 0))
    for _ in range(4):
        observation, reward, _, truncated, _ = env.step(policy.act(observation))
        total += reward
    assert truncated
    assert total == pytest.approx(rows(folder)[-1]["eval_return"])
    printed = sackit(f"--saved_model {folder} --export it.onnx")
    assert f"return {total:.2f}" in printed
    for duty in ("last 3 observations", "each action for 2 steps", "simulators:Doubled"):
        assert duty in printed
    with pytest.raises(UserError, match=r"policy\.wrap"):
        policy.act(np.zeros(3))
