import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from agents.discrete_sac import EveryAction
from agents.munchausen import Munchausen
from agents.protocols import Batch
from agents.quantile import QuantileReturn
from agents.sac import SAC
from agents.temperature import Temperature
from buffers import NStep
from networks import D2RL, MLP, CategoricalActor, Encoder, GaussianActor, IQNCritic, ScalarCritic
from networks.categorical import Categorical


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


class Table(nn.Module):
    """A critic that ignores its inputs."""

    def __init__(self, values):
        super().__init__()
        self.values = nn.Parameter(torch.tensor(values, dtype=torch.float32).unsqueeze(-1))

    def forward(self, *inputs, taus):
        return self.values * 1


class Fixed(nn.Module):
    """An actor, and its policy, with given log-probabilities."""

    def __init__(self, *log_probs):
        super().__init__()
        self.log_probs = nn.Parameter(column(*log_probs))

    def forward(self, observations):
        return self

    def sample(self, generator):
        return torch.zeros(len(self.log_probs), 3), self.log_probs * 1

    def log_prob(self, actions):
        return self.log_probs * 1


def batch_of(rewards, discounts, weights=None, actions=None):
    blank = torch.zeros(len(rewards), 4)
    weights = column(*weights or [1] * len(rewards))
    return Batch(blank, actions, column(*rewards), blank, column(*discounts), weights)


def random_batch(size=7, device="cpu", choices=None):
    generator = torch.Generator().manual_seed(1)
    fields = [
        torch.rand(size, n, generator=generator) for n in (4, 1 if choices else 3, 1, 4, 1, 1)
    ]
    return Batch(*(field.to(device) for field in fields))


@pytest.mark.parametrize(
    ("terminated", "truncated", "target"),
    [(False, False, 10), (False, True, 10), (True, False, 1), (True, True, 1)],
)
def test_it_bootstraps_through_truncation_but_not_termination(terminated, truncated, target):
    [(_, _, reward, _, discount)] = NStep(1, 0.9).push(0, 0, 1.0, 0, terminated, truncated)
    learner = SAC(Fixed(0), Table([[10], [10]]), Temperature(0.0))
    batch = batch_of([reward], [discount])
    assert learner.targets(batch, None, torch.tensor(0.0)).item() == pytest.approx(target)


def test_hand_computed_losses_with_critics_whose_order_flips():
    critic = Table([[1, 6, 2], [3, 4, 2]])
    learner = SAC(Fixed(-2, 2, 0), critic, Temperature(0.5), critic_lr=1e-12)
    update = learner.update(batch_of([1, 0, 5], [0.5, 1, 0], weights=[1, 0.5, 1]))
    # Soft values 1 + 1, 4 - 1 and 2, so the targets are 2, 3 and 5.
    assert update.critic_loss == pytest.approx((1 + 0.5 * 9 + 9 + 1 + 0.5 * 1 + 9) / 6)
    assert update.td_errors.tolist() == [1, 2, 3]
    assert update.actor_loss == pytest.approx(-(2 + 3 + 2) / 3)
    assert learner.temperature.value() == pytest.approx(0.5)


def test_hand_computed_discrete_losses():
    class Logits(nn.Module):
        def __init__(self):
            super().__init__()
            self.logits = nn.Parameter(torch.tensor([[0.25, 0.75]] * 3).log())

        def forward(self, observations):
            return Categorical(self.logits)

    critic = Table([[[4, 9]] * 3, [[5, 8]] * 3])
    learner = SAC(Logits(), critic, Temperature(2.0), valuation=EveryAction(), critic_lr=1e-12)
    update = learner.update(batch_of([1, 1, 1], [0.5, 0, 0], actions=column(0, 1, 0)))
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    soft_value = 0.25 * 4 + 0.75 * 8 + 2 * entropy
    errors = np.array([[4, 9, 4], [5, 8, 5]]) - [1 + 0.5 * soft_value, 1, 1]
    assert update.critic_loss == pytest.approx(np.square(errors).mean())
    assert update.actor_loss == pytest.approx(-soft_value)
    assert update.entropy == pytest.approx(entropy)


def test_munchausen_adds_the_clipped_log_probability_to_the_reward():
    learner = SAC(Fixed(-1, -10, 3), Table([[0] * 3] * 2), Temperature(0.5), bonus=Munchausen())
    targets = learner.targets(batch_of([1, 1, 1], [0, 0, 0]), learner.actor, torch.tensor(0.5))
    assert targets[:, 0].tolist() == pytest.approx([1 - 0.45, 1 - 0.9, 1])


def test_targets_follow_the_critic_at_the_given_rate():
    learner = SAC(Fixed(0), Table([[0], [0]]), Temperature(), critic_lr=1.0, target_rate=0.25)
    learner.update(batch_of([9], [0]))  # Adam's first step is as long as the learning rate
    assert learner.target_critic.values.flatten().tolist() == pytest.approx([0.25, 0.25])


@pytest.mark.parametrize("entropy", [-5.0, 1.0])
def test_the_temperature_follows_the_gradient_of_its_loss(entropy):
    temperature = Temperature(1.0, target_entropy=-3, lr=0.1)
    log_value = torch.zeros((), requires_grad=True)
    (-log_value * (-entropy - 3)).backward()
    temperature.update(torch.tensor(entropy))
    assert temperature.log_value.grad == log_value.grad
    assert temperature.value() == pytest.approx(math.exp(0.1 if entropy < -3 else -0.1))


def test_the_temperature_stops_at_its_least_value_and_can_rise_from_there():
    temperature = Temperature(1.0, -3, lr=0.1, optimizer=torch.optim.SGD, least=0.5)
    temperature.update(torch.tensor(20.0))
    assert temperature.value() == pytest.approx(0.5)
    temperature.update(torch.tensor(-4.0))
    assert temperature.value() == pytest.approx(0.5 * math.exp(0.1))


@pytest.mark.parametrize("quantiles", [False, True])
def test_weights_of_1_0_0_give_the_first_rows_gradient(quantiles):
    generator = torch.Generator().manual_seed(0)
    critic = (IQNCritic if quantiles else ScalarCritic)(MLP(7, 8, 2, generator), 8, None, generator)
    batch, targets = random_batch(3), torch.rand(3, 5 if quantiles else 1, generator=generator)

    def gradient(batch, targets):
        returns = QuantileReturn(5) if quantiles else None
        taus = torch.Generator().manual_seed(2)
        learner = SAC(
            Fixed(0), copy.deepcopy(critic), Temperature(), returns=returns, generator=taus
        )
        learner.update_critic(batch, targets)
        return torch.cat([parameter.grad.flatten() for parameter in learner.critic.parameters()])

    first_row = Batch(*(field[:1] for field in batch))._replace(weights=column(1))
    weighted = gradient(batch._replace(weights=column(1, 0, 0)), targets)
    torch.testing.assert_close(3 * weighted, gradient(first_row, targets[:1]))


@pytest.mark.parametrize("choices", [None, 3])
def test_the_update_stays_on_its_device_and_never_reads_a_value(choices):
    """Meta tensors hold no values and do not mix with the CPU's, so either fault raises."""
    actor = (CategoricalActor if choices else GaussianActor)(D2RL(4, 8), 8, 3).to("meta")
    critic = IQNCritic(D2RL(4 if choices else 7, 8, 2), 8, choices).to("meta")
    temperature, returns = Temperature(1.0, -3, device="meta"), QuantileReturn(5, device="meta")
    parts = dict(returns=returns, bonus=Munchausen(), valuation=EveryAction() if choices else None)
    learner = SAC(actor, critic, temperature, **parts)
    update = learner.update(random_batch(device="meta", choices=choices))
    assert all(tensor.is_meta for tensor in update)
    assert update.td_errors.shape == (7,)


def test_the_encoder_runs_once_on_each_observation_and_learns_from_the_critics_alone():
    def gradient(with_actor):
        generator, calls = torch.Generator().manual_seed(0), []
        encoder = MLP(4, 5, None, generator)
        encoder.register_forward_hook(lambda _, inputs, output: calls.append(output.requires_grad))
        actor = GaussianActor(MLP(5, 8, None, generator), 8, 3, generator)
        critic = ScalarCritic(MLP(8, 8, 2, generator), 8, None, generator)
        whole = Encoder(encoder, 4, [])
        calls.clear()
        learner = SAC(actor, critic, Temperature(), encoder=whole, generator=generator)
        learner.update(random_batch(), with_actor)
        assert calls == [False, True]
        assert learner.state_dict()["encoder.network.layers.0.weight.step"] == 1
        return encoder.layers[0].weight.grad

    assert torch.equal(gradient(True), gradient(False))
