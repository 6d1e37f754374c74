"""What the networks make of an episode that has been played, in the env's own units."""

import numpy as np
import torch
from torch import Tensor, nn

from ..protocols import Rescaling
from ..sac import SAC
from .evaluation import Episode
from .modes import acting

SATURATED = 0.99  # of the way from the middle of an action's range to a bound
CHUNK = 256  # steps that go through the networks at once


def in_env_units(learner: SAC, values: Tensor) -> Tensor:
    """Undoes the scaling of rewards, for values that the critics have given."""
    for preparation in reversed(learner.preparations):
        if isinstance(preparation, Rescaling):
            values = preparation.unscaled(values)
    return values


class Diagnosis:
    def __init__(self, learner: SAC, is_discrete: bool, remembers: bool) -> None:
        self.learner = learner
        self.is_discrete = is_discrete
        self.remembers = remembers
        self.device = learner.temperature.log_value.device
        self.networks = nn.ModuleList([learner.whole_actor, learner.critic])

    def features(self, observations: Tensor, actions: Tensor) -> Tensor:
        """A memory takes the steps for those of one episode, from its start."""
        encoder = self.learner.encoder
        if not isinstance(encoder, nn.Module):
            return observations
        if not self.remembers:
            return torch.cat([encoder(chunk) for chunk in observations.split(CHUNK)])
        state = None
        steps = []
        for observation, action in zip(observations.split(1), actions.split(1), strict=True):
            steps.append(encoder(observation, state))
            state = torch.cat([steps[-1][:, : encoder.units], action], dim=1)
        return torch.cat(steps)

    def values(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns each critic's Q as `[critics, steps]`. It includes the entropy bonus."""
        learner = self.learner
        seen, taken = (torch.tensor(array, device=self.device) for array in (observations, actions))
        taus = learner.returns.taus(torch.Generator(self.device))
        if taus is not None:  # the middles of equal parts, so that no chance enters
            taus = (torch.arange(len(taus), device=self.device) + 0.5) / len(taus)
        with acting(self.networks):
            features = self.features(seen, taken)
            if self.is_discrete:
                every = learner.critic(features, taus=taus)
                outputs = every[:, torch.arange(len(taken), device=self.device), taken[:, 0].long()]
            else:
                outputs = learner.critic(features, taken, taus=taus)
            return in_env_units(learner, learner.means(outputs)).numpy(force=True)

    def spread(self, episode: Episode, continuous: int) -> float:
        """Returns the standard deviation of the policy's exploration noise."""
        seen, taken = (torch.tensor(array, device=self.device) for array in episode[:2])
        noise = torch.Generator(self.device).manual_seed(0)
        with acting(self.networks):
            policy = self.learner.actor(self.features(seen, taken))
            gaps = policy.sample(noise)[0] - policy.sample(noise)[0]
            return float((gaps[:, :continuous].square().mean() / 2).sqrt())

    def value_scalars(self, episode: Episode, gamma: float) -> dict[str, float]:
        values = self.values(episode.observations, episode.actions).mean(axis=0)
        returns, shares = returns_that_followed(episode, values[-1], gamma)
        scalars = {"eval/Q": float(values.mean())}
        if shares.sum() > 0:
            scalars["eval/Q_bias"] = float((values - returns).sum() / shares.sum())
        return scalars

    def action_scalars(self, episode: Episode, continuous: int) -> dict[str, float]:
        """Actions are in [-1, 1] here."""
        actions = episode.actions[:, :continuous]
        changes = np.abs(np.diff(actions, axis=0))
        return {
            "eval/spread": self.spread(episode, continuous),
            "eval/saturation": float(np.mean(np.abs(actions) > SATURATED)),
            "eval/action_change": float(changes.mean()) if changes.size else 0.0,
        }


def returns_that_followed(
    episode: Episode, last_value: float, gamma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the discounted return from each step on, and the share of it that was really seen.

    In an episode that was cut short, the critics' `last_value` stands in for the rest.
    """
    returns = episode.rewards.astype(float)
    shares = np.ones(len(returns))
    if not episode.terminated:
        returns[-1] = last_value
        shares -= gamma ** np.arange(len(returns))[::-1]
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    return returns, shares
