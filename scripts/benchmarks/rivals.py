"""The contenders that are other libraries."""

import os
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from agents.envs.make import make, make_env
from agents.envs.recipe import Recipe

from .contenders import WARM_UP, Work, repeating


def stable_baselines(
    env: str,
    width: int,
    batch: int,
    jax: bool = False,
    chunk: int = 1,
) -> Work:
    model = import_module("sbx" if jax else "stable_baselines3").SAC(
        "MlpPolicy", make_env(env, {})[0], batch_size=batch, learning_starts=WARM_UP,
        train_freq=chunk, gradient_steps=chunk, policy_kwargs={"net_arch": [width, width]},
        seed=0, device="cpu",
    )  # fmt: skip
    return learning(model)


def on_envpool(task: str, envs: int, batch: int, updates: int, jax: bool = False) -> Work:
    """They store the step in which the pool resets an env, which costs them no time."""
    from envpool import make_gymnasium
    from stable_baselines3.common.vec_env import VecEnv

    pool = make_gymnasium(task, num_envs=envs)

    class Pool(VecEnv):
        def reset(self) -> Any:
            return pool.reset()[0]

        def step_async(self, actions: np.ndarray) -> None:
            self.actions = actions

        def step_wait(self) -> Any:
            seen, rewards, terminated, truncated, _ = pool.step(self.actions)
            infos = [{"TimeLimit.truncated": cut} for cut in truncated]
            return seen, rewards, terminated | truncated, infos

        def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
            return [None] * envs

    Pool.__abstractmethods__ = frozenset()
    spaces = pool.single_observation_space, pool.single_action_space
    model = import_module("sbx" if jax else "stable_baselines3").SAC(
        "MlpPolicy", Pool(envs, *spaces), batch_size=batch, learning_starts=WARM_UP,  # type: ignore[abstract]
        gradient_steps=updates, policy_kwargs={"net_arch": [256, 256]}, seed=0, device="cpu",
    )  # fmt: skip
    return learning(model)


def cnn_policy(env: str, shaping: dict[str, int], batch: int) -> Work:
    """Stable-Baselines3 with one encoder for all its networks, which is its faster way."""
    from gymnasium.wrappers import ReshapeObservation, TransformObservation
    from stable_baselines3 import SAC

    made: Any = make(Recipe(env, **shaping))[0]  # type: ignore[arg-type]
    if "frame_stack" in shaping:  # it wants one axis of channels
        count, height, width, colours = made.observation_space.shape
        planes = Box(0, 255, (count, colours, height, width), np.uint8)
        made = TransformObservation(made, lambda frames: np.moveaxis(frames, -1, 1), planes)
        made = ReshapeObservation(made, (count * colours, height, width))
    model = SAC(
        "CnnPolicy", made, batch_size=batch, learning_starts=WARM_UP, buffer_size=10_000,
        policy_kwargs={"net_arch": [256, 256], "share_features_extractor": True}, seed=0,
        device="cpu",
    )  # fmt: skip
    return learning(model)


def learning(model: Any) -> Work:
    model.learn(WARM_UP)

    def work(frames: int) -> dict[str, float]:
        before = model.num_timesteps
        model.learn(frames, reset_num_timesteps=False)
        return {"amount": model.num_timesteps - before}

    return work


def rltools(env: str, width: int, batch: int) -> Work:
    os.environ["RL_TOOLS_FORCE_MKL"] = "1"
    from gymnasium.wrappers import RescaleAction
    from rltools import SAC

    module = SAC(
        lambda: RescaleAction(make_env(env, {})[0], np.float32(-1), np.float32(1)),
        enable_evaluation=False,
        interface_name=f"sackit_{env.split('-')[0]}_{width}_{batch}", STEP_LIMIT=1_000_000,
        ACTOR_BATCH_SIZE=batch, CRITIC_BATCH_SIZE=batch, ACTOR_HIDDEN_DIM=width,
        CRITIC_HIDDEN_DIM=width, N_WARMUP_STEPS=WARM_UP, OPTIMIZER_ALPHA=3e-4,
    )  # fmt: skip
    state = module.State(0)

    def work(frames: int) -> None:
        for _ in range(frames):
            state.step()

    work(WARM_UP)
    return work


def predicting(env: str, width: int) -> Work:
    """Stable-Baselines3's mean action for one observation."""
    made = make_env(env, {})[0]
    library = import_module("stable_baselines3")
    model = library.SAC("MlpPolicy", made, policy_kwargs={"net_arch": [width, width]}, device="cpu")
    return repeating(partial(model.predict, made.reset(seed=0)[0], deterministic=True))
