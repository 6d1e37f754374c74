import numpy as np
import pytest
import torch
from support import checkpoint

import run
from agents.config.settings import Settings
from agents.envs.make import make_env

GAMBLE = (
    "-env toy_envs:Gamble-v0 -dist --kappa 0.01 -layer_size 32 -bs 128 -lr_a 2e-3 -lr_c 2e-3 "
    "-a 0.1 --learning_starts 3000 -frames 4500 -repm 5000"
)


@pytest.mark.parametrize(("level", "choice"), [(1, 1), (0.25, 0)])
def test_the_quantiles_are_the_true_ones_and_cvar_prefers_the_safe_action(train, level, choice):
    """The worst quarter of the risky action averages -1."""
    folder = train(f"{GAMBLE} --cvar {level}")
    assert run.load_policy(folder).act(np.ones(1)) == choice
    state = checkpoint(folder)
    learner = run.build_learner(Settings(**state["flags"]), make_env("toy_envs:Gamble-v0", {})[1])
    learner.load_state_dict(state["learner"])
    taus = torch.tensor([0.1, 0.3, 0.5, 0.7, 0.9])
    safe, risky = learner.target_critic(torch.ones(1, 1), taus=taus).mean(dim=0)[0]
    assert safe.tolist() == pytest.approx([1] * 5, abs=0.1)
    assert risky.tolist() == pytest.approx((-2 + 8 * taus).tolist(), abs=0.35)
