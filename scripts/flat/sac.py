"""SAC, continuous actions (sackit, MIT)."""

import argparse
import copy
import json
import math
import re
import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zlib import crc32

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter


@dataclass
class Settings:  # each of these is a flag
    env: str = "Pendulum-v1"
    seed: int = 0
    frames: int = 100_000  # env steps to train for
    learning_starts: int = 1000  # frames of random actions
    replay_memory: int = 1_000_000  # transitions
    batch_size: int = 256
    layer_size: int = 256
    lr_a: float = 3e-4  # of the actor and the temperature
    lr_c: float = 3e-4  # of the critics
    gamma: float = 0.99
    tau: float = 0.005  # the rate at which the target critics follow
    initial_alpha: float = 1.0  # the temperature at the start
    entropy_per_action: float = -1.0  # the target entropy, for each continuous action
    log_std_min: float = -20.0
    log_std_max: float = 2.0
    eval_every: int = 5000  # frames
    eval_runs: int = 1  # episodes
    eval_max_steps: int = 10_000
    log_every: int = 200  # frames
    runs_dir: str = "runs"
    info: str = "sac"  # begins the name of the run's folder
    threads: int = 1


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """Gives each use of chance a stream of its own, so that none disturbs another."""
    sequence = np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), *indices))
    return int(sequence.generate_state(1)[0] >> 1)


class Env:
    """An env with flat observations, actions as the policy gives them, and seeded episodes."""

    def __init__(self, settings: Settings, purpose: str) -> None:
        self.env: Any = gym.wrappers.FlattenObservation(gym.make(settings.env))
        self.env.reset(seed=0)  # PyBullet's very first episode differs from all later ones
        self.stream = (settings.seed, purpose, 0)
        self.space: Any = self.env.action_space
        assert isinstance(self.space, gym.spaces.Box), "This is for continuous actions."
        self.observations = gym.spaces.flatdim(self.env.observation_space)
        self.actions = gym.spaces.flatdim(self.space)

    def reset(self, episode: int) -> np.ndarray:
        return self.env.reset(seed=derive_seed(*self.stream, episode))[0].astype(np.float32)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool]:
        low, high = self.space.low.astype(float), self.space.high.astype(float)
        command = ((high + low) / 2 + (high - low) / 2 * action).astype(self.space.dtype)
        observation, reward, terminated, truncated, _ = self.env.step(command)
        return observation.astype(np.float32), float(reward), terminated, truncated


class Dense(nn.Module):
    """A linear layer. With `twins=(2,)` it is two of them, and its output has a leading axis."""

    def __init__(self, inputs: int, outputs: int, twins: tuple, rng: torch.Generator) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(*twins, inputs, outputs))
        self.bias = nn.Parameter(torch.empty(*twins, 1, outputs))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, rng)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight + self.bias


class Trunk(nn.Module):
    """The hidden layers of the actor or the critics."""

    def __init__(self, settings: Settings, inputs: int, twins: tuple, rng: torch.Generator) -> None:
        super().__init__()
        sizes = [inputs, settings.layer_size]
        self.layers = nn.ModuleList(Dense(size, settings.layer_size, twins, rng) for size in sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs
        for layer in self.layers:
            hidden = layer(hidden).relu()
        return hidden


def log_density(unsquashed: Tensor, noise: Tensor, log_stds: Tensor) -> Tensor:
    """The log-probability of tanh(u), where u is `noise` deviations from a Gaussian's mean."""
    gaussian = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_stds
    # This is log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (math.log(2) - unsquashed - nn.functional.softplus(-2 * unsquashed))
    return (gaussian - log_slope).sum(dim=-1, keepdim=True)


class GaussianActor(nn.Module):
    """The policy: a Gaussian that tanh squashes into [-1, 1]."""

    def __init__(self, settings: Settings, env: Env) -> None:
        super().__init__()
        self.settings = settings
        rng = torch.Generator().manual_seed(derive_seed(settings.seed, "weights", 0))
        self.trunk = Trunk(settings, env.observations, (), rng)
        self.head = Dense(settings.layer_size, 2 * env.actions, (), rng)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        means, log_stds = self.head(self.trunk(observations)).chunk(2, dim=-1)
        return means, log_stds.clamp(self.settings.log_std_min, self.settings.log_std_max)

    def mode(self, observations: Tensor) -> Tensor:
        return self(observations)[0].tanh()

    def sample(self, observations: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Returns actions and their log-probabilities. Gradients pass through both."""
        means, log_stds = self(observations)
        noise = torch.randn(means.shape, generator=rng)
        unsquashed = means + log_stds.exp() * noise
        return unsquashed.tanh(), log_density(unsquashed, noise, log_stds)


class Critics(nn.Module):
    """Two Q-functions, computed side by side. The first axis of their values tells them apart."""

    def __init__(self, settings: Settings, env: Env) -> None:
        super().__init__()
        rng = torch.Generator().manual_seed(derive_seed(settings.seed, "weights", 1))
        self.trunk = Trunk(settings, env.observations + env.actions, (2,), rng)
        self.head = Dense(settings.layer_size, 1, (2,), rng)

    def forward(self, *inputs: Tensor) -> Tensor:
        features = self.trunk(torch.cat(inputs, dim=-1))
        return self.head(features)  # [2, batch, 1]


class Replay:
    """A ring of transitions: observation, action, reward, next observation and discount."""

    def __init__(self, settings: Settings, env: Env) -> None:
        self.settings = settings
        self.capacity = settings.replay_memory
        sizes = [env.observations, env.actions, 1, env.observations, 1]
        self.columns = [torch.zeros(self.capacity, size) for size in sizes]
        self.added = 0
        self.rng = np.random.default_rng(derive_seed(settings.seed, "sampling", 0))

    def add(self, *transition: Any) -> None:
        place = self.added % self.capacity
        for column, value in zip(self.columns, transition, strict=True):
            column[place] = torch.tensor(value)
        self.added += 1

    def draw(self, progress: float) -> np.ndarray:
        """Returns the places of a batch. `progress` is the share of the run that is done."""
        size = self.settings.batch_size
        window = min(self.added, self.capacity)
        return self.rng.integers(self.added - window, self.added, size) % self.capacity


class SAC:
    """Soft Actor-Critic with a learned temperature, alpha (arXiv 1812.05905)."""

    def __init__(self, settings: Settings, env: Env) -> None:
        self.settings = settings
        self.actor = GaussianActor(settings, env)
        self.target_entropy = settings.entropy_per_action * env.actions
        self.critics = Critics(settings, env)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(settings.initial_alpha)))
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters(), settings.lr_a)
        self.critic_optimizer = torch.optim.Adam(self.critics.parameters(), settings.lr_c)
        self.alpha_optimizer = torch.optim.Adam([self.log_alpha], settings.lr_a)
        self.rng = torch.Generator().manual_seed(derive_seed(settings.seed, "learning", 0))

    def update(self, replay: Replay, progress: float) -> dict[str, Tensor]:
        """Makes one gradient step, and returns what is worth logging."""
        places = replay.draw(progress)
        observations, actions, rewards, following, discounts = (c[places] for c in replay.columns)
        alpha = self.log_alpha.detach().exp()

        # The soft Bellman target is r + discount * (min Q'(s', a') - alpha * log pi(a' | s')).
        with torch.no_grad():
            next_actions, log_probs = self.actor.sample(following, self.rng)
            next_q = self.target_critics(following, next_actions)
            targets = rewards + discounts * (next_q.amin(dim=0) - alpha * log_probs)

        values = self.critics(observations, actions)
        losses = (values - targets).square()
        descend(self.critic_optimizer, losses.mean())

        chosen, log_probs = self.actor.sample(observations, self.rng)
        q = self.critics(observations, chosen).amin(dim=0)
        actor_loss = (alpha * log_probs - q).mean()
        descend(self.actor_optimizer, actor_loss)

        # The temperature falls while the entropy is above its target, and rises while below.
        entropy = -log_probs.detach().mean()
        descend(self.alpha_optimizer, self.log_alpha * (entropy - self.target_entropy))

        pairs = zip(self.target_critics.parameters(), self.critics.parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online.detach(), self.settings.tau)
        logs = {"loss/critic": losses.mean(), "loss/actor": actor_loss, "policy/Q": values.mean()}
        return logs | {"policy/entropy": entropy, "policy/temperature": alpha}


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """Makes one step down the `loss`, for the optimiser's own weights alone."""
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()


@torch.no_grad()
def evaluate(settings: Settings, actor: Any, env: Env) -> float:
    """Returns the mean return of the likeliest action, on the same episodes every time."""
    total = 0.0
    for episode in range(settings.eval_runs):
        observation = env.reset(episode)
        for _ in range(settings.eval_max_steps):
            action = actor.mode(torch.from_numpy(observation[None]))[0].numpy()
            observation, reward, terminated, truncated = env.step(action)
            total += reward
            if terminated or truncated:
                break
    return total / settings.eval_runs


def train(settings: Settings, writer: SummaryWriter) -> SAC:
    env = Env(settings, "training")
    evaluation_env = Env(settings, "evaluation")
    agent = SAC(settings, env)
    replay = Replay(settings, env)
    noise = torch.Generator().manual_seed(derive_seed(settings.seed, "acting", 0))
    rng = np.random.default_rng(derive_seed(settings.seed, "random actions", 0))
    returns = [0.0]  # of each episode so far
    observation = env.reset(0)

    for frame in range(settings.frames + 1):
        if frame % settings.eval_every == 0 or frame == settings.frames:
            score = evaluate(settings, agent.actor, evaluation_env)
            writer.add_scalar("Reward", score, frame)
            print(f"frame {frame}/{settings.frames}  return {score:.2f}", flush=True)
        if frame == settings.frames:
            break

        if frame >= settings.learning_starts:
            actions, _ = agent.actor.sample(torch.from_numpy(observation[None]), noise)
            action = actions[0].detach().numpy()
        else:
            action = rng.uniform(-1, 1, env.actions).astype(np.float32)
        if frame >= settings.learning_starts and replay.added:
            logs = agent.update(replay, frame / settings.frames)
            if frame % settings.log_every == 0:
                for tag, value in logs.items():
                    writer.add_scalar(tag, value.detach(), frame)

        following, reward, terminated, truncated = env.step(action)
        # Only termination ends the return. At a time limit, the critics' value goes on.
        replay.add(observation, action, reward, following, 0 if terminated else settings.gamma)
        returns[-1] += reward
        observation = following
        if terminated or truncated:
            writer.add_scalar("Average100", np.mean(returns[-100:]), frame + 1)
            observation = env.reset(len(returns))
            returns.append(0.0)
    return agent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in fields(Settings):
        names = f"--{flag.name}", f"-{flag.name}"
        parser.add_argument(*names, type=type(flag.default), default=flag.default)
    settings = Settings(**vars(parser.parse_args()))
    torch.set_num_threads(settings.threads)
    name = f"{settings.info}_{settings.env}_seed{settings.seed}_{time.time():.3f}"
    folder = Path(settings.runs_dir, re.sub(r"[^\w.-]", "-", name))
    with SummaryWriter(folder) as writer:
        torch.save(train(settings, writer).actor.state_dict(), folder / "actor.pt")
    (folder / "actor.json").write_text(json.dumps(vars(settings)))  # for sackit's --saved_model


if __name__ == "__main__":
    main()
