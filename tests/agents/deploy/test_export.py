import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from support import REFINED, between

import run


def as_onnx_has_it(space, value):
    plain = isinstance(space, spaces.Box)
    return np.array(value if plain else spaces.flatten(space, value), np.float32)


@pytest.mark.parametrize(
    "flags",
    [
        f"""{REFINED} --env_kwargs '{{"centre": 3.0}}'""",
        between("bytes", "float64"),
        between("integer", "integer"),
        between("nested", "nested"),
        between("scalar", "discrete"),
    ],
)
def test_onnx_runtime_gives_the_policys_own_actions(train, sackit, flags):
    folder = train(f"{flags} -lr_a 0.01 --eval_max_steps 3")
    assert sackit(f"--saved_model {folder} --export out.onnx").splitlines()[-1].startswith("return")
    policy = run.load_policy(folder)
    observed, acted = policy.task.observation_space, policy.task.action_space
    observed.seed(0)
    observations = [observed.sample() for _ in range(7)]
    expected = [policy.act(observation) for observation in observations]
    if not isinstance(acted, spaces.Discrete):
        expected = [as_onnx_has_it(acted, action) for action in expected]
    batch = np.array([as_onnx_has_it(observed, observation) for observation in observations])
    [actions] = onnxruntime.InferenceSession("out.onnx").run(["action"], {"observation": batch})
    np.testing.assert_allclose(actions, np.array(expected), atol=1e-5, rtol=0, strict=True)


def test_an_existing_file_is_kept(train, sackit):
    Path("out.onnx").write_text("mine")
    assert "exists" in sackit(f"--saved_model {train()} --export out.onnx", status=2)
    assert Path("out.onnx").read_text() == "mine"


def test_it_needs_no_env_and_names_the_parts_of_a_dict(train, sackit, monkeypatch):
    folder = train(f"{between('nested', 'nested')} --eval_max_steps 2")
    monkeypatch.delitem(gym.registry, "Spaces-v0")
    printed = sackit(f"--saved_model {folder} --export out.onnx")
    assert "The policy was not evaluated" in printed
    about = onnxruntime.InferenceSession("out.onnx").get_modelmeta().custom_metadata_map
    for name in ("observation", "action"):
        assert about[name] == "float32 [batch, 5], with the columns 0:2 z, 2:3 a.0, 3:5 a.1"
        assert about[name] in printed


def test_the_compiled_policy_acts_as_plain_torch_and_can_be_copied(train):
    policy = run.load_policy(train("--normalize"))
    batch = np.random.default_rng(0).normal(size=(3, 5)).astype("f")
    one_by_one = [policy.act(observation) for observation in batch]
    assert policy.compiled.recordings == 1 and not policy.compiled.has_fallen_back
    assert np.array(one_by_one) == pytest.approx(policy.act(batch), abs=1e-5)
    assert copy.deepcopy(policy).act(batch[0]).tolist() == one_by_one[0].tolist()
