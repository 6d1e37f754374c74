import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from networks.categorical import Categorical
from networks.policy import SquashedGaussian


def test_log_probabilities_match_torchs_own_distribution():
    generator = torch.Generator().manual_seed(0)
    means, log_stds = 0.4 * torch.randn(2, 7, 3, generator=generator)
    policy = SquashedGaussian(means, log_stds - 1)
    actions, log_probs = policy.sample(generator)
    reference = TransformedDistribution(Normal(means, (log_stds - 1).exp()), TanhTransform())
    expected = reference.log_prob(actions).sum(dim=1, keepdim=True)
    torch.testing.assert_close(log_probs, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(policy.log_prob(actions), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(policy.mode(), means.tanh())


@pytest.mark.parametrize("mean", [-50.0, 0.0, 50.0])
@pytest.mark.parametrize("log_std", [-100.0, -20.0, 2.0, 100.0])
def test_values_and_gradients_stay_finite_at_the_extremes(mean, log_std):
    means, log_stds = (torch.full((7, 3), x, requires_grad=True) for x in (mean, log_std))
    policy = SquashedGaussian(means, log_stds)
    actions, log_probs = policy.sample(torch.Generator().manual_seed(0))
    stored = policy.log_prob(torch.tensor([[-1.0, 1.0, 0.0]]))
    (actions.sum() + log_probs.sum() + stored.sum()).backward()
    for tensor in (actions, log_probs, stored, means.grad, log_stds.grad):
        assert tensor.isfinite().all()


def test_discrete_actions_are_drawn_with_their_probabilities():
    probs = torch.tensor([0.2, 0.7, 0.1])
    policy = Categorical(probs.log().expand(20_000, 3) + 5)
    actions, log_probs = policy.sample(torch.Generator().manual_seed(0))
    torch.testing.assert_close(actions[:, 0].long().bincount() / 20_000, probs, atol=0.01, rtol=0)
    torch.testing.assert_close(log_probs.exp(), probs[actions.long()])
    assert (policy.mode() == 1).all()
