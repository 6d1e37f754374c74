import shlex
from pathlib import Path

import minari
import numpy as np
import pytest
from simulators import Cart
from support import simulator, task_env, weights

import run
from agents import api
from agents.config.flags import parse_command_line
from agents.envs.make import describe
from agents.envs.recipe import recipe_of
from agents.envs.wrappers import shaped
from buffers import PrioritizedReplay, UniformReplay, WithDemonstrations


def logged(episodes=3):
    """A controller's log, as a user would write it."""
    env, steps = Cart(), []
    for seed in range(episodes):
        (seen, _), truncated = env.reset(seed=seed), False
        while not truncated:
            action = -seen[:2].clip(-1, 1)
            after, reward, terminated, truncated, _ = env.step(action)
            steps.append((seen, action, reward, after, terminated, truncated))
            seen = after
    names = "observations actions rewards next_observations terminations truncations"
    return dict(zip(names.split(), map(np.array, zip(*steps, strict=True)), strict=True))


def steps_in(source, flags):
    settings = api.Settings(**parse_command_line(shlex.split(flags)))
    return list(api.Demonstrations(source, describe(recipe_of(settings))))


def test_each_batch_has_its_share_and_priorities_go_to_the_agents_own_rows():
    rng = np.random.default_rng(0)
    own, shown = PrioritizedReplay(4, 1, 1, rng), UniformReplay(2, 1, 1, rng)
    replay = WithDemonstrations(own, shown, 0.25, rng)
    for _ in range(2):
        shown.add(0, 0, 7.0, 0, 0)
    for _ in range(50):
        replay.add(0, 0, 1.0, 0, 0)
    batch = replay.sample(8)
    assert batch.rewards.ravel().tolist() == [1] * 6 + [7] * 2
    replay.update_priorities(batch.indices, batch.rewards[:, 0])
    assert own.tree.largest() == pytest.approx(1, abs=1e-4)


def test_an_npz_its_variants_and_minari_train_alike_and_resume(train, sackit, monkeypatch):
    log, flags = logged(), f"{simulator('Cart')} -n_step 3 -per 1 --normalize --demos"
    np.savez("log.npz", **log)
    expected = weights(train(f"{flags} log.npz"))
    assert expected != weights(train(flags.removesuffix("--demos")))

    loose = {"rewards": log["rewards"][:, None], "truncations": np.zeros(24), "notes": ["a"]}
    np.savez_compressed("loose.npz", **log | loose)
    folder = train(f"{flags} loose.npz -frames 40 -per 0")
    np.savez("other.npz", **logged(2))
    assert "not those that the run began" in sackit(f"--resume {folder} --demos other.npz", 2)
    sackit(f"--resume {folder} -frames 60")
    assert weights(folder) == weights(train(f"{flags} log.npz -per 0"))

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    env = minari.DataCollector(Cart())
    for seed, actions in enumerate(np.split(log["actions"], 3)):
        env.reset(seed=seed)
        for action in actions:
            env.step(action)
    with pytest.warns(UserWarning, match="."):
        env.create_dataset("cart/log-v0")
    for source in ("cart/log-v0", "minari/cart/log-v0"):
        assert weights(train(f"{flags} {source}")) == expected
    assert "minari list local" in sackit(f"{flags} cart/none-v0", status=2)


def test_single_frames_are_stacked_as_the_env_would():
    np.savez("log.npz", **(log := logged(2)))
    env, steps = (
        shaped(Cart(), {"frame_stack": 3}),
        steps_in("log.npz", f"{simulator('Cart')} --frame_stack 3"),
    )
    for index, (before, _, _, after, _, truncated) in enumerate(steps):
        if index % 8 == 0:
            seen, _ = env.reset(seed=index // 8)
        assert (before == seen.ravel()).all()
        seen = env.step(log["actions"][index])[0]
        assert (after == seen.ravel()).all()
        assert truncated == (index % 8 == 7)


@pytest.mark.parametrize(
    "flags",
    [
        f"{task_env('Target')} --her --frame_stack 2",
        f"{task_env('Blob', beside=True)} --frame_stack 2",
        f"{simulator('Menu', mask='info')} --frame_stack 2",
        f"{simulator('Cart')} -env toy_envs:Nested-v0",
    ],
)
def test_a_recording_holds_the_policys_episodes_and_trains(train, sackit, flags):
    folder = train(flags)
    returns = run.evaluate(folder, record="it.npz", eval_runs=3)
    steps = steps_in("it.npz", flags)
    assert sum(step[2] for step in steps) == pytest.approx(sum(returns))
    assert sum(step[5] for step in steps) == 3
    train(f"{flags} --demos it.npz")
    assert "exists" in sackit(f"--saved_model {folder} --record it.npz", status=2)


def changed(name, place, value):
    def change(log):
        log[name] = log[name].astype(float)
        log[name][place] = value

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log.pop("truncations"), "lacks 'truncations'"),
        (
            lambda log: log.update(actions=log["actions"].T),
            "actions has shape (2, 24), and needs (24, 2)",
        ),
        (lambda log: log.update(rewards=log["rewards"].astype(str)), "not numbers"),
        (lambda log: log.update(rewards=log["rewards"].astype(object)), "pickled objects"),
        (changed("actions", (5, 1), 1.5), "actions[5, 1] = 1.5 is outside"),
        (
            changed("next_observations", (3, 2), np.nan),
            "next_observations[3, 2] = nan is not finite",
        ),
        (changed("terminations", 2, 0.99), "terminations[2] = 0.99 is a fraction"),
    ],
)
def test_a_bad_file_is_named_before_the_run_starts(sackit, spoil, message):
    spoil(log := logged())
    np.savez("log.npz", **log)
    assert message in sackit(f"{simulator('Cart')} --demos log.npz", status=2)
    assert not Path("runs").exists()
