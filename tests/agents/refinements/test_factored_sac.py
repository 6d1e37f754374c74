"""Several choices at once, and action masks."""

import itertools
import math

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from simulators import Menu
from support import EVERYTHING, NORMALISED, checkpoint, rows, simulator, slow

import run
from agents import api
from agents.envs.actions import Actions
from agents.envs.make import describe
from agents.envs.recipe import recipe_of
from networks.factored import Factored

LEARNS = "-layer_size 64 -bs 64 -lr_a 3e-3 -lr_c 3e-3 -a 0.02 -eval_runs 30 -repm 5000"


def test_the_actors_gradient_is_that_of_the_exact_expectation():
    sizes, count = [3, 2, 2], 40_000
    task = api.Task.of("", spaces.Box(0, 1, (1,)), spaces.MultiDiscrete(sizes))
    learner = run.build_learner(api.Settings(layer_size=8), task)
    table = torch.randn(*sizes, generator=torch.Generator().manual_seed(0))
    learner.critic = lambda _, hot, taus: table[tuple(x.argmax(-1) for x in hot.split(sizes, -1))][
        None, :, None
    ]
    logits = torch.linspace(-1, 1, 7, requires_grad=True)
    policy = Factored(logits.expand(count, -1), sizes)
    values, log_probs = learner.valuation.policy_values(learner, torch.zeros(count, 1), policy)
    [estimate] = torch.autograd.grad(values.mean(), logits)
    probs = [part.softmax(0) for part in logits.split(sizes)]
    joint = {
        c: math.prod(map(torch.Tensor.__getitem__, probs, c))
        for c in itertools.product(*map(range, sizes))
    }
    [exact] = torch.autograd.grad(sum(p * table[c] for c, p in joint.items()), logits)
    torch.testing.assert_close(estimate, exact, atol=0.005, rtol=0)
    assert log_probs[0].item() == pytest.approx(sum(p * p.log() for p in joint.values()).item())


def test_choices_map_to_nested_spaces_and_back():
    space = spaces.Dict(
        a=spaces.MultiDiscrete([[2, 3]], start=[[5, -1]]),
        b=spaces.Tuple([spaces.Discrete(4, start=1), spaces.MultiBinary(2)]),
        seed=0,
    )
    actions = Actions("", space)
    assert actions.factors == [2, 3, 4, 2, 2]
    for _ in range(20):
        action = space.sample()
        back = actions.to_env(actions.from_env(action))
        assert space.contains(back)
        assert (spaces.flatten(space, back) == spaces.flatten(space, action)).all()


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"sizes": [5] * 6}, "-frames 2000"),
        ({"sizes": [2] * 3, "binary": True, "together": True}, "-frames 1500"),
        slow({"mask": "info"}, f"{EVERYTHING} --ere_min 500 -frames 700"),
        ({"mask": "method"}, f"{NORMALISED} --critic_size 32 --bins 32 -frames 1000"),
    ],
)
def test_it_learns(train, options, flags):
    assert rows(train(f"{simulator('Menu', **options)} {LEARNS} {flags}"))[-1]["eval_return"] > 0.8


@pytest.mark.parametrize("sizes", [5, [4, 2, 3]])
@pytest.mark.parametrize("mask", ["info", "method", "observation"])
def test_no_illegal_action_is_taken_in_training_or_afterwards(train, sackit, sizes, mask):
    flags = "--normalize --noise_hold 3 -w 2 --frame_stack 2 -frames 100"
    folder = train(f"{simulator('Menu', sizes=sizes, mask=mask)} {flags}")  # the env would raise
    sackit(f"--saved_model {folder} --export it.onnx -eval_runs 20")
    policy, session = run.load_policy(folder), onnxruntime.InferenceSession("it.onnx")
    env = policy.wrap(Menu(sizes, mask))
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        [[exported]] = session.run(
            None, {"observation": policy.task.observation(observation)[None]}
        )
        assert np.array_equal(exported, policy.act(observation))
        env.step(policy.act(observation, torch.Generator().manual_seed(seed)))


def test_targets_and_the_entropy_to_hold_count_legal_actions_alone():
    task = describe(
        recipe_of(api.Settings(env="simulators:Menu-v0", env_kwargs={"sizes": 3, "mask": "info"}))
    )
    learner = run.build_learner(api.Settings(layer_size=8), task)
    learner.target_critic = lambda *_, taus: torch.tensor([1e3, 2.0, 2.0]).expand(2, 2, 3)[
        ..., None
    ]
    observations = torch.tensor([[1.0, 0, 0, 0, 1, 0], [1, 0, 0, 0, 1, 1]])
    values = learner.valuation.next_values(
        learner, api.Batch(*[observations] * 6), torch.tensor(0.0)
    )
    assert values.flatten().tolist() == pytest.approx([2, 2])
    learner.preparations[-1](api.Batch(*[observations] * 6))
    assert learner.temperature.target_entropy.item() == pytest.approx(0.6 * math.log(2) / 2)


def test_taxi_obeys_its_mask_and_a_policy_takes_one_beside_a_plain_observation(train):
    folder = train("-env Taxi -frames 300")
    [stored] = checkpoint(folder)["loop"]["trainer"]["replay"]["rows"]
    assert stored[np.arange(300), 500 + stored[:, 506].astype(int)].all()
    policy = run.load_policy(folder)
    assert [policy.act(7, mask=mask) for mask in np.eye(6)] == [*range(6)]
    assert policy.act(np.arange(6), mask=np.eye(6)).tolist() == [*range(6)]
    with pytest.warns(UserWarning, match="Without its mask"):
        policy.act(7)
