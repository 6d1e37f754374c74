import pytest
import torch
from support import NORMALISED, checkpoint, rows

from networks.batch_norm import BatchNorm


def test_each_member_is_normalised_as_torch_would():
    inputs = 3 + 2 * torch.randn(2, 7, 5, generator=torch.Generator().manual_seed(0))
    ours = BatchNorm((2, 1, 5))
    expected = [torch.nn.functional.batch_norm(x, None, None, training=True) for x in inputs]
    torch.testing.assert_close(ours(inputs), torch.stack(expected))
    mean = 0.01 * inputs.mean(1, keepdim=True)
    variance = 0.99 + 0.01 * inputs.var(1, correction=0, keepdim=True)
    torch.testing.assert_close(ours.eval()(inputs), (inputs - mean) / (variance + 1e-5).sqrt())


@pytest.mark.parametrize("env", ["Reach", "Pick"])
def test_normalised_critics_learn_with_the_add_ons_and_keep_units_of_length_one(train, env):
    folder = train(
        f"-env toy_envs:{env}-v0 {NORMALISED} --critic_size 32 --bins 48 -bs 64 -frames 1500 "
        "-g 0.3 -lr_a 3e-3 -lr_c 3e-3 --initial_alpha 0.1 -eval_runs 10 "
        "-per 1 -ere 1 -munchausen 1 -d2rl 1 -n_step 2"
    )
    assert rows(folder)[-1]["eval_return"] > {"Reach": -2, "Pick": 7}[env]
    weights = checkpoint(folder)["learner"]["critic.trunk.1.layers.1.0.weight"]
    assert (weights**2).sum(axis=1) == pytest.approx(1, abs=1e-5)
