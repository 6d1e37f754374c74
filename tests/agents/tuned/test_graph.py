"""A CUDA graph's streams may run in any order that its waits allow. The CPU tries such orders."""

import random
from functools import partial

import numpy as np
import pytest
import torch

import run
from agents import api
from agents.envs.make import describe
from agents.envs.recipe import Recipe
from agents.tuned.graph import Blocks, schedule
from agents.tuned.recording import record


def some_order(operations, launches, rng):
    """A graph fixes each draw's random numbers at its capture, so here draws keep their order."""
    waiting, done = list(range(len(launches))), set()
    while waiting:
        heads = {launches[position].stream: position for position in reversed(waiting)}
        next_draw = next((p for p in waiting if operations[p].is_random()), None)
        ready = [
            position
            for position in heads.values()
            if done.issuperset(launches[position].waits_for)
            and (position == next_draw or not operations[position].is_random())
        ]
        position = rng.choice([max(ready), rng.choice(ready)])
        waiting.remove(position)
        done.add(position)
        yield position


@pytest.mark.parametrize("streams", [1, 4, 50])
@pytest.mark.parametrize("flags", [{}, {"preset": "fast"}, {"distributional": True, "d2rl": True}])
def test_an_update_in_any_allowed_order_gives_the_same_bits(flags, streams):
    task = describe(Recipe("Pendulum-v1"))
    settings = run.with_preset(api.Settings(layer_size=(8, 8), **flags), task)
    ours, plain = (run.build_learner(settings, task) for _ in range(2))
    rng = np.random.default_rng(0)
    batch = api.Batch(*(torch.tensor(rng.random((5, n), "f")) for n in (3, 1, 1, 3, 1, 1)))
    ours.batches_stand_in = plain.batches_stand_in = False

    recording = record(partial(ours.update, batch), ours.state_dict().values(), [ours.generator])
    operations = Blocks(recording, "cpu").operations
    launches = schedule(operations, streams)
    for seed in range(3):
        plain.update(batch)
        blocks, order = (
            Blocks(recording, "cpu"),
            list(some_order(operations, launches, random.Random(seed))),
        )
        with torch.no_grad():
            for position in order:
                blocks.perform(operations[position])
        assert (order == sorted(order)) == (streams == 1)
    for name, value in plain.state_dict().items():
        assert torch.equal(ours.state_dict()[name], value), name
