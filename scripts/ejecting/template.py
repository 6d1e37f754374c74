"""What an ejected script adds to the project's own parts: run.py's choices, and a short loop.

A line that ends in `#: fact` is kept only if the fact holds, and one with `#: not fact` only if it
does not; of several, all must be so. An upper-case name that is a flag or a size becomes a constant
at the top of the script.
"""

# Stands in for agents/protocols.py, since one variant has one class of each kind.
ALIASES = '''"""The kinds of part that the learner below is given."""

Policy = SquashedGaussian  #: not discrete
Policy = Categorical  #: discrete
Returns = ExpectedReturn  #: not distributional
Returns = QuantileReturn  #: distributional
Optimizer = torch.optim.Optimizer
'''

PROGRAM = '''"""The training loop."""

import time
from collections import deque

import gymnasium as gym
from gymnasium import spaces
from torch.utils.tensorboard import SummaryWriter


class Env:
    """Flat float32 observations, actions as the networks give them, and a seed per episode."""

    def __init__(self, purpose: str, index: int) -> None:
        self.env, self.purpose, self.index = gym.make(ENV, **ENV_KWARGS), purpose, index
        self.bounds = spaces.flatten_space(self.env.action_space)  #: not discrete
        self.env.reset(seed=0)  # the very first episode differs from later ones  #: bullet
        self.reset(0)

    def flat(self, raw: Any) -> np.ndarray:
        return spaces.flatten(self.env.observation_space, raw).astype(np.float32)  #: not scaled
        flat = spaces.flatten(self.env.observation_space, raw).astype(np.float32)  #: scaled
        return flat * np.float32(OBSERVATION_SCALE)  #: scaled

    def reset(self, episode: int) -> None:
        seed = derive_seed(SEED, self.purpose, self.index, episode)
        self.observation = self.flat(self.env.reset(seed=seed)[0])
        self.episode, self.total = episode, 0.0

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        command = int(self.env.action_space.start) + int(action[0])  #: discrete
        low, high = self.bounds.low.astype(float), self.bounds.high.astype(float)  #: not discrete
        scaled = np.clip((high + low) / 2 + (high - low) / 2 * action, low, high)  #: not discrete
        scaled[WHOLE_ACTIONS] = scaled[WHOLE_ACTIONS].round()  #: whole
        command = spaces.unflatten(self.env.action_space, scaled)  #: not discrete
        raw, reward, terminated, truncated, _ = self.env.step(command)
        self.observation, reward = self.flat(raw), float(np.squeeze(reward))
        self.total += reward
        return reward, terminated, truncated


def build_learner() -> SAC:
    first, second = (torch.Generator().manual_seed(derive_seed(SEED, "weights", i)) for i in (0, 1))
    trunk = $trunk(OBSERVATION_SIZE, LAYER_SIZE, None, first)
    actor = GaussianActor(trunk, LAYER_SIZE, ACTION_SIZE, first)  #: not discrete
    actor = CategoricalActor(trunk, LAYER_SIZE, CHOICES, first)  #: discrete
    both = $trunk(OBSERVATION_SIZE + ACTION_SIZE, LAYER_SIZE, 2, second)  #: not discrete
    both = $trunk(OBSERVATION_SIZE, LAYER_SIZE, 2, second)  #: discrete
    critic = $critic(both, LAYER_SIZE, None, second)  #: not discrete
    critic = $critic(both, LAYER_SIZE, CHOICES, second)  #: discrete
    normalizer = Normalizer(OBSERVATION_SIZE)  #: normalize
    actor, critic = Normalized(normalizer, actor), Normalized(normalizer, critic)  #: normalize
    returns = QuantileReturn(QUANTILES, KAPPA, DEVICE)  #: distributional, not truncated
    returns = TruncatedReturn(TRUNCATE, QUANTILES, KAPPA, DEVICE)  #: truncated
    return $learner(
        actor.to(DEVICE),
        critic.to(DEVICE),
        Temperature(INITIAL_ALPHA, TARGET_ENTROPY, LR_A, device=DEVICE),  #: not fixed
        Temperature(ALPHA, device=DEVICE),  #: fixed
        returns=returns,  #: distributional, not averse
        returns=RiskAverse(returns, CVAR),  #: averse
        preparations=[  #: preparations
            normalizer.observe,  #: normalize
            RewardScale(REWARD_SCALE).to(DEVICE),  #: reward_scale
        ],  #: preparations
        bonus=Munchausen(MUNCHAUSEN_SCALE, MUNCHAUSEN_FLOOR),  #: munchausen
        actor_lr=LR_A,
        critic_lr=LR_C,
        weight_decay=WEIGHT_DECAY,  #: weight_decay
        target_rate=TAU,
        generator=torch.Generator(DEVICE).manual_seed(derive_seed(SEED, "learning", 0)),
    )


@torch.no_grad()
def evaluate(actor: nn.Module, env: Env) -> float:
    """The mean return of the mean action, on the same episodes every time."""
    totals = []
    for episode in range(EVAL_RUNS):
        env.reset(episode)
        for _ in range(EVAL_MAX_STEPS):
            action = actor(torch.as_tensor(env.observation[None], device=DEVICE)).mode()
            if any(env.step(action[0].cpu().numpy())[1:]):
                break
        totals.append(env.total)
    return float(np.mean(totals))


def train(writer: SummaryWriter) -> SAC:
    learner = build_learner()
    sampling = np.random.default_rng(derive_seed(SEED, "sampling", 0))
    sizes = REPLAY_MEMORY, OBSERVATION_SIZE, ACTION_SIZE
    replay = UniformReplay(*sizes, sampling)  #: not per
    replay = PrioritizedReplay(*sizes, sampling, PER_ALPHA, PER_BETA)  #: per
    replay = RecentReplay(replay, ERE_ETA, ERE_MIN, ERE_CYCLE)  #: ere
    noise = torch.Generator(DEVICE).manual_seed(derive_seed(SEED, "acting", 0))
    rng = np.random.default_rng(derive_seed(SEED, "random actions", 0))  #: not held
    holding = np.random.default_rng(derive_seed(SEED, "random actions", 0))  #: held
    envs, evaluation_env = [Env("training", i) for i in range(WORKER)], Env("evaluation", 0)
    windows = [NStep(N_STEP, GAMMA) for _ in envs]  #: windowed
    held = HeldNoise(NOISE_HOLD)  #: held
    recent_returns, steps, updates = deque(maxlen=100), 0, 0

    for frame in range(0, FRAMES + WORKER, WORKER):
        if frame % EVAL_EVERY < WORKER or frame >= FRAMES:
            score = evaluate(learner.actor, evaluation_env)
            writer.add_scalar("Reward", score, frame)
            print(f"frame {frame}/{FRAMES}  return {score:.2f}", flush=True)
        if frame >= FRAMES:
            break

        observations = np.array([env.observation for env in envs])
        noise.manual_seed(seed := held.next_seed(holding))  #: held
        if frame < LEARNING_STARTS:
            rng = np.random.default_rng(seed)  #: held
            actions = rng.uniform(-1, 1, (WORKER, ACTION_SIZE)).astype(np.float32)  #: not discrete
            actions = rng.integers(CHOICES, size=(WORKER, 1)).astype(np.float32)  #: discrete
        else:
            with torch.no_grad():
                policy = learner.actor(torch.as_tensor(observations, device=DEVICE))
                actions = policy.sample(noise)[0].cpu().numpy()
            steps += len(replay) > 0

        while updates < int(steps * UPDATES + 1e-9):
            *arrays, _ = replay.sample(BATCH_SIZE, frame / FRAMES)  #: not per
            *arrays, indices = replay.sample(BATCH_SIZE, frame / FRAMES)  #: per
            batch = Batch(*(torch.as_tensor(array, device=DEVICE) for array in arrays))
            update = learner.update(batch)  #: not delayed
            update = learner.update(batch, with_actor=updates % ACTOR_EVERY == 0)  #: delayed
            replay.update_priorities(indices, update.td_errors.cpu().numpy())  #: per
            if updates % 200 == 0:  #: not delayed
            if updates % (200 * ACTOR_EVERY) == 0:  #: delayed
                for name in update._fields[1:]:
                    writer.add_scalar(f"update/{name}", getattr(update, name), frame)
            updates += 1

        for env, observation, action in zip(envs, observations, actions, strict=True):
            reward, terminated, truncated = env.step(action)
            discount = 0.0 if terminated else GAMMA  #: not windowed
            replay.add(observation, action, reward, env.observation, discount)  #: not windowed
            step = observation, action, reward, env.observation, terminated, truncated  #: windowed
            for row in windows[env.index].push(*step):  #: windowed
                replay.add(*row)  #: windowed
            if terminated or truncated:
                recent_returns.append(env.total)
                writer.add_scalar("Average100", np.mean(recent_returns), frame + WORKER)
                env.reset(env.episode + 1)
    return learner


def main() -> None:
    with SummaryWriter(f"{RUNS_DIR}/{INFO}_{time.time():.3f}") as writer:
        torch.save(train(writer).actor.state_dict(), f"{writer.log_dir}/actor.pt")
'''
