"""Features work in pairs: seeded runs cover every pair, and each goes through a run's life."""

import ctypes
import itertools
import json
import random
import shutil
import statistics
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from feature_envs import PICTURE, Features
from gymnasium import spaces
from support import rows, slow, weights

import run
from agents.envs.layout import leaves, take
from agents.errors import UserError
from agents.records.demo_files import Recorder

SWITCH = (False, True)
FEATURES = {
    "actions": ("box", "discrete", "multi", "mixed"),
    "observations": ("vector", "dict", "image"),
    "mask": (None, "info", "method", "observation"),
    "envs": ("single", "several", "batched"),
    "preset": (None, "fast", "strong"),
    "parts": (None, "shrinking", "around"),
    "recurrent": SWITCH,
    "privileged": SWITCH,
    "her": SWITCH,
    "demos": SWITCH,
    "per": SWITCH,
    "ere": SWITCH,
    "munchausen": SWITCH,
    "d2rl": SWITCH,
    "distributional": SWITCH,
    "n_step": SWITCH,
}
PLAIN = {name: values[0] for name, values in FEATURES.items()}

# The manual says that these are refused. With "vector", the env has no keys to name or relabel.
REFUSED = [
    {"recurrent": True, "her": True},
    {"recurrent": True, "demos": True},
    {"her": True, "envs": "batched"},
    {"her": True, "observations": "vector"},
    {"privileged": True, "observations": "vector"},
]
# No env is like this.
MEANINGLESS = [
    *({"actions": "box", "mask": mask} for mask in FEATURES["mask"] if mask),
    {"observations": "vector", "mask": "observation"},
]
IN_CI = 12  # the first draws, which cover the most pairs
MOST_REDRAWS = 3
FRAMES = 48


def pairs_in(features):
    return set(map(frozenset, itertools.combinations(features.items(), 2)))


EXCLUDED = {frozenset(pair.items()) for pair in REFUSED + MEANINGLESS}
ALLOWED = {
    frozenset([(first, one), (second, other)])
    for first, second in itertools.combinations(FEATURES, 2)
    for one, other in itertools.product(FEATURES[first], FEATURES[second])
} - EXCLUDED


def candidate(pair, wanted, rng):
    """Completes `pair` to a run, giving each feature the value that adds most `wanted` pairs."""
    features = dict(pair)
    for name in rng.sample(list(FEATURES), len(FEATURES)):
        if name in features:
            continue
        gains = {}
        for value in rng.sample(FEATURES[name], len(FEATURES[name])):
            added = {frozenset([(name, value), chosen]) for chosen in features.items()}
            if not added & EXCLUDED:
                gains[value] = len(added & wanted)
        features[name] = max(gains, key=gains.get)
    return {name: features[name] for name in FEATURES}


def cover(pairs, seed):
    """Returns a greedy covering array: runs, each with the pairs that it is the first to hold."""
    rng = random.Random(seed)
    wanted = set(pairs)
    draws = []
    while wanted:
        ordered = sorted((sorted(pair) for pair in wanted), key=repr)  # a set's order varies
        candidates = [candidate(rng.choice(ordered), wanted, rng) for _ in range(10)]
        best = max(candidates, key=lambda features: len(pairs_in(features) & wanted))
        draws.append((best, pairs_in(best) & wanted))
        wanted -= pairs_in(best)
    return draws


DRAWS = cover(ALLOWED, seed=0)


def name_of(features):
    return "-".join(name if value is True else value for name, value in features.items() if value)


def env_kwargs(features):
    has_keys = features["observations"] != "vector"
    return {name: features[name] for name in ("actions", "observations", "mask")} | {
        "goals": features["her"] and has_keys,
        "truth": features["privileged"] and has_keys,
    }


def single_env(features):
    return gym.wrappers.TimeLimit(Features(**env_kwargs(features)), Features.max_episode_steps)


def demonstrations(features):
    env = Recorder(single_env(features))
    env.action_space.seed(0)
    env.reset(seed=0)
    while len(env.steps) < 20:
        action = env.action_space.sample()
        if env.unwrapped.allows(action) and any(env.step(action)[2:4]):
            env.reset()
    env.save(path := Path(f"{name_of(features)}.npz"))
    return str(path)


def flags_for(features):
    """The sizes are given, so that no preset makes the run a large one."""
    batched = features["envs"] == "batched"
    flags = {
        "env": "feature_envs:FeaturesBatch-v0" if batched else "feature_envs:Features-v0",
        "env_kwargs": env_kwargs(features),
        "runs_dir": name_of(features),
        "frames": FRAMES,
        "learning_starts": FRAMES // 3,
        "eval_every": FRAMES * 2 // 3,
        "eval_runs": 2,
        "layer_size": 8,
        "batch_size": 6,
        "updates": 0.5,
        "replay_memory": 500,
        "threads": 1,
        "quiet": True,
    }
    for name in ("preset", "her", "per", "ere", "munchausen", "d2rl", "distributional"):
        if features[name]:
            flags[name] = features[name]
    more = {
        "parts": {"parts": f"own_parts.{features['parts']}"},
        "recurrent": {"recurrent": 4, "sequence": 3},
        "privileged": {"privileged": "gap"},
        "ere": {"ere_min": 5},
        "distributional": {"quantiles": 3},
        "n_step": {"n_step": 3},
    }
    for name in more:
        if features[name]:
            flags |= more[name]
    if features["envs"] != "single":
        flags["worker"] = 2
    if features["envs"] == "several":
        flags["vector"] = "sync"
    if features["demos"]:
        flags["demos"] = demonstrations(features)
    return flags


def played(policy, env):
    """Yields the observation and the action of each step of an episode."""
    policy.reset()
    observation = env.reset(seed=1)[0]
    ended = False
    while not ended:
        action = policy.act(observation)
        flat = [np.ravel(take(action, path)) for path, _ in leaves(env.action_space)]
        yield observation, np.hstack(flat)
        observation, _, terminated, truncated, _ = env.step(action)
        ended = terminated or truncated


def exported_inputs(observation, space):
    """The numbers that the actor may see, and then the image, as an exported policy takes them."""
    if not isinstance(space, spaces.Dict):
        return [observation]
    numbers = []
    images = []
    for key, part in space.items():
        if part == PICTURE:
            images.append(observation[key])
        elif key != "gap":
            numbers.append(spaces.flatten(part, observation[key]))
    return [np.float32(np.hstack(numbers)), *images] if numbers else images


def check_exports(folder, features):
    policy = run.load_policy(folder)
    env = policy.wrap(single_env(features))
    steps = [
        (exported_inputs(observation, env.observation_space), action)
        for observation, action in played(policy, env)
    ]
    memory = [np.zeros(policy.memory.size, "f")] if features["recurrent"] else []

    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    names = [node.name for node in session.get_inputs()]
    states = [state[None] for state in memory]
    for inputs, expected in steps:
        feed = dict(zip(names, [array[None] for array in inputs] + states, strict=True))
        action, *states = session.run(None, feed)
        np.testing.assert_allclose(action.ravel(), expected, atol=1e-4)

    if features["observations"] == "image":
        with pytest.raises(UserError, match="sees images"):
            run.evaluate(folder, export=str(folder / "policy.c"))
    elif shutil.which("cc"):
        run.evaluate(folder, export=str(folder / "policy.c"))
        command = ["cc", "-shared", "-fPIC", "policy.c", "-o", "policy.so", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        act = ctypes.CDLL(str(folder.resolve() / "policy.so")).policy_act
        for inputs, expected in steps:
            action = np.zeros(len(expected), "f")
            act(*(array.ctypes for array in (*inputs, action, *memory)))
            np.testing.assert_allclose(action, expected, atol=1e-4)


def check_resuming(unbroken, flags, features):
    broken = run.train(**flags, callback=lambda row: True)
    assert rows(broken)[-1]["frame"] < FRAMES
    assert weights(broken) != weights(unbroken)
    run.train(resume=str(broken))
    assert rows(broken)[-1]["frame"] == FRAMES
    if features["envs"] != "batched":  # a simulator starts new episodes
        assert weights(broken) == weights(unbroken)


def check_warm_start(source, flags, returns):
    machine = {name: flags[name] for name in ("runs_dir", "eval_runs", "threads", "tuned")}
    # Demonstrations would move the normaliser at once.
    untrained = run.train(init_from=str(source), frames=0, demos=None, **machine)
    assert run.evaluate(untrained) == returns
    trained = run.train(init_from=str(source), frames=FRAMES, **machine)
    assert weights(trained) != weights(untrained)
    before, after = (json.loads((path / "config.json").read_text()) for path in (source, trained))
    for name in flags.keys() - {"eval_every", "quiet", "vector"}:
        assert after[name] == before[name], name


def check_life(features, pairs, tuned, redraws=0):
    """A run that is refused covers nothing, so other runs must then hold its `pairs`."""
    flags = flags_for(features) | {"tuned": tuned}
    try:
        folder = run.train(**flags)
    except UserError as refusal:
        assert not Path(flags["runs_dir"]).exists(), refusal
        assert redraws < MOST_REDRAWS, f"Every run with one of {pairs} is refused: {refusal}"
        for other, held in cover(pairs, seed=name_of(features)):
            check_life(other, held, tuned, redraws + 1)
        return
    check_resuming(folder, flags, features)
    returns = run.evaluate(folder, export=str(folder / "policy.onnx"))
    assert statistics.fmean(returns) == pytest.approx(rows(folder)[-1]["eval_return"], abs=1e-4)
    check_exports(folder, features)
    check_warm_start(folder, flags, returns)


def test_the_draws_cover_every_allowed_pair_and_no_other():
    for first, second in itertools.combinations(FEATURES, 2):
        drawn = {(features[first], features[second]) for features, _ in DRAWS}
        for one, other in itertools.product(FEATURES[first], FEATURES[second]):
            is_excluded = {first: one, second: other} in REFUSED + MEANINGLESS
            assert ((one, other) in drawn) != is_excluded, (first, one, second, other)
    assert cover(ALLOWED, seed=0) == DRAWS


@pytest.mark.parametrize(
    "number",
    [*range(IN_CI), *map(slow, range(IN_CI, len(DRAWS)))],
    ids=lambda number: name_of(DRAWS[number][0]),
)
def test_a_drawn_run_trains_resumes_plays_loads_exports_and_warm_starts(number):
    check_life(*DRAWS[number], tuned=False)


@pytest.mark.slow
@pytest.mark.parametrize("draw", DRAWS[:4], ids=lambda draw: name_of(draw[0]))
def test_a_drawn_run_does_all_that_with_compiled_updates(draw):
    check_life(*draw, tuned=True)


@pytest.mark.parametrize("pair", REFUSED, ids=name_of)
def test_a_pair_that_cannot_work_is_refused_before_a_folder_is_made(pair):
    flags = flags_for(PLAIN | {"observations": "dict"} | pair)
    with pytest.raises(UserError, match=f"--{next(iter(pair))}"):
        run.train(**flags)
    assert not Path(flags["runs_dir"]).exists()
