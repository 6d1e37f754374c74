"""The training loop: one process, plain autograd, and the same random streams as run.py."""

import json
import re
import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn
from torch.utils.tensorboard import SummaryWriter

if TYPE_CHECKING or __package__ == "scripts.ejecting":
    import buffers
    import run
    from agents import api
    from agents.envs.actions import Actions
    from agents.envs.layout import Layout
    from agents.envs.wrappers import shaped
    from agents.train.trainer import TAGS
else:
    from ... import buffers, run
    from ...agents import api
    from ...agents.envs.actions import Actions
    from ...agents.envs.layout import Layout
    from ...agents.envs.wrappers import shaped
    from ...agents.train.trainer import TAGS


class Env:
    """Observations and actions as the networks have them, and a seed per episode."""

    def __init__(self, settings: api.Settings, task: api.Task, purpose: str, index: int) -> None:
        self.env: Any = gym.make(settings.env, **settings.env_kwargs)
        self.task, self.stream = task, (settings.seed, purpose, index)
        if "Bullet" in settings.env:
            self.env.reset(seed=0)  # the very first episode differs from later ones
        if task.shaping:
            self.env = shaped(self.env, task.shaping)
        if not task.is_plain:
            self.layout = Layout(self.env.observation_space, task.shaping)
        if task.factors or task.mask or task.rounds_actions:
            self.actions = Actions(settings.env, self.env.action_space)
        self.reset(0)

    def see(self, raw: Any) -> None:
        if self.task.is_plain:
            self.observation = np.float32(spaces.flatten(self.env.observation_space, raw))  # type: ignore[arg-type]
        else:
            self.observation = self.layout.row(raw)  # type: ignore[assignment]

    def reset(self, episode: int) -> None:
        self.see(self.env.reset(seed=api.derive_seed(*self.stream, episode))[0])
        self.episode, self.total = episode, 0.0

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        if self.task.choices:
            command = self.env.action_space.start + int(action[0])
        elif self.task.factors or self.task.rounds_actions:
            command = self.actions.to_env(action)
        else:
            box: Any = spaces.flatten_space(self.env.action_space)
            low, high = box.low.astype(float), box.high.astype(float)
            scaled = np.clip((high + low) / 2 + (high - low) / 2 * action, low, high)
            command = spaces.unflatten(self.env.action_space, scaled)
        if self.task.goals:
            raw, reward, terminated, truncated, self.info = self.env.step(command)
        else:
            raw, reward, terminated, truncated, _ = self.env.step(command)
        self.see(raw)
        self.total += (reward := float(np.squeeze(reward)))
        return reward, terminated, truncated


@torch.no_grad()
def policy_of(actor: nn.Module, envs: list[Env], settings: api.Settings) -> Any:
    seen = torch.as_tensor(np.array([env.observation for env in envs]), device=settings.device)
    if settings.parts:  # some of whose layers may always be in eval mode
        with api.acting(actor):
            return actor(seen)
    policy, _ = actor.eval()(seen), actor.train()  # no dropout while acting
    return policy


def evaluate(actor: nn.Module, env: Env, settings: api.Settings) -> float:
    """The mean return of the mean action, on the same episodes every time."""
    totals = []
    for episode in range(settings.eval_runs):
        env.reset(episode)
        for _ in range(settings.eval_max_steps):  # type: ignore[arg-type]
            if any(env.step(policy_of(actor, [env], settings).mode()[0].numpy(force=True))[1:]):
                break
        totals.append(env.total)
    return float(np.mean(totals))


def train(settings: api.Settings, task: api.Task, writer: SummaryWriter) -> nn.Module:
    envs = [Env(settings, task, "training", index) for index in range(settings.worker)]
    if settings.eval_runs:
        evaluation_env = Env(settings, task, "evaluation", 0)
    if settings.parts or task.images:
        torch.manual_seed(api.derive_seed(settings.seed, "global", 0))  # for nn.Linear and dropout
    learner = run.build_learner(settings, task)
    actor = learner.whole_actor
    replay = run.whole_replay(settings, task) if task.images else run.build_replay(settings, task)
    learner.batches_stand_in = False  # its statistics are shown each transition below
    observers = list(learner.statistics)
    if settings.parts:
        observers += run.build_observers(settings, learner)
        schedulers = run.build_schedulers(settings, learner)
        hooks = run.build_hooks(settings, learner)
    if settings.lr_decay < 1:
        decay = api.LinearDecay(
            learner.optimizers, learner.temperature, settings.lr_decay, settings.decay_from
        )
    noise, random = run.generator(settings, "acting", 0), run.rng(settings, "random actions", 0)
    if settings.longest_holds != (1, 1):
        held, holding = api.HeldNoise(*settings.longest_holds), random
    if settings.her or settings.parts:
        windows = {env: run.build_window(settings, task) for env in envs}
    elif settings.n_step > 1:
        windows = {env: buffers.NStep(settings.n_step, settings.gamma) for env in envs}
    recent_returns, steps, updates = deque[float](maxlen=100), 0, 0

    for frame in range(0, settings.frames + len(envs), len(envs)):
        if settings.eval_runs and (
            frame % settings.eval_every < len(envs) or frame >= settings.frames
        ):
            score = evaluate(actor, evaluation_env, settings)
            writer.add_scalar("Reward", score, frame)
            print(f"frame {frame}/{settings.frames}  return {score:.2f}", flush=True)
            if settings.stop_at is not None and score >= settings.stop_at:
                break
        if frame >= settings.frames:
            break
        if settings.longest_holds != (1, 1):
            seed = held.next_seed(holding, frame < settings.learning_starts)
            if seed is not None:
                noise.manual_seed(seed)
                random = np.random.default_rng(seed)
        if frame >= settings.learning_starts:
            actions = policy_of(actor, envs, settings).sample(noise)[0].numpy(force=True)
            steps += len(replay) > 0
        elif task.mask:
            rows = np.array([env.observation.view(np.float32) for env in envs])
            actions = envs[0].actions.random(len(envs), random, rows[:, slice(*task.mask)])
        elif task.factors:
            actions = envs[0].actions.random(len(envs), random)
        elif task.choices:
            actions = random.integers(task.choices, size=(len(envs), 1)).astype(np.float32)
        else:
            actions = random.uniform(-1, 1, (len(envs), task.action_size)).astype(np.float32)
        while updates < int(steps * settings.updates + 1e-9):
            if settings.lr_decay < 1:
                decay(frame / settings.frames)
            sample = replay.sample(settings.batch, frame / settings.frames)
            if settings.actor_every > 1:
                update = learner.update(sample, updates % settings.actor_every == 0)
            else:
                update = learner.update(sample)
            if settings.prioritized or settings.parts:
                replay.update_priorities(sample[-1], update.td_errors.numpy(force=True))
            if settings.parts:
                for scheduler in schedulers:
                    scheduler.step()
            if updates % 200 == 0 and update.entropy is not None:
                for name, tag in TAGS.items():
                    # Mixed actions have two temperatures and entropies, and the first is shown.
                    writer.add_scalar(tag, getattr(update, name).flatten()[0], frame)
            updates += 1
            if settings.parts:
                for hook in hooks:
                    hook(learner, updates)
        for env, action in zip(envs, actions, strict=True):
            seen, (reward, terminated, truncated) = env.observation, env.step(action)
            if settings.n_step > 1 or settings.her or settings.parts:
                step: Any = seen, action, reward, env.observation, terminated, truncated
                new = windows[env].push(*step)
            else:
                new = [(seen, action, reward, env.observation, 0 if terminated else settings.gamma)]
            if settings.her:
                new += windows[env].relabel(env.info)
            for row in new:
                replay.add(*row)
            for observer in observers if new else ():
                observer.see(api.Experience.of(new, envs.index(env)))
            if terminated or truncated:
                recent_returns.append(env.total)
                writer.add_scalar("Average100", np.mean(recent_returns), frame + len(envs))
                env.reset(env.episode + 1)
    return actor


def main(settings: api.Settings, task: api.Task) -> None:
    torch.set_num_threads(int(settings.threads))  # several stall whenever one loses its core
    name = f"{settings.info}_{settings.env}_seed{settings.seed}_{time.time():.3f}"
    folder = Path(settings.runs_dir, re.sub(r"[^\w.-]", "-", name))
    with SummaryWriter(folder) as writer:
        torch.save(train(settings, task, writer).state_dict(), folder / "actor.pt")
    (folder / "actor.json").write_text(json.dumps(vars(settings)))  # for --saved_model
