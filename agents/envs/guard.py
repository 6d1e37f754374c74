"""Keeps the process-wide settings that an env changes to that env: its working directory,
numpy's error handling, and torch's gradient mode, default dtype, default device and threads."""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

Setting = tuple[Callable[[], Any], Callable[[Any], object]]


def settings() -> list[Setting]:
    found: list[Setting] = [(os.getcwd, os.chdir), (np.geterr, lambda modes: np.seterr(**modes))]
    if torch := sys.modules.get("torch"):  # a process without it has no learner to protect
        found += [
            (torch.is_grad_enabled, torch.set_grad_enabled),
            (torch.get_default_dtype, torch.set_default_dtype),
            (torch.get_num_threads, torch.set_num_threads),
            (
                lambda: torch.empty(0).device,  # torch 2.6 cannot say after it has been unset
                lambda device: torch.set_default_device(None if device.type == "cpu" else device),
            ),
        ]
    return found


@contextmanager
def random_streams_kept() -> Iterator[None]:
    """The global generators go on after the block as if it had neither drawn nor seeded."""
    states = random.getstate(), np.random.get_state()
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            stack.enter_context(torch.random.fork_rng(devices=gpus))
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


class Guard:
    """Inside the block the env has the settings that it last made, and outside nobody has."""

    def __init__(self, own: dict[int, Any] | None = None) -> None:
        self.settings = settings()
        self.own = own or {}

    def __enter__(self) -> None:
        self.outside = [read() for read, _ in self.settings]
        for index, value in self.own.items():
            self.settings[index][1](value)

    def __exit__(self, *_: object) -> None:
        inside = enumerate(read() for read, _ in self.settings)
        self.own = {index: value for index, value in inside if value != self.outside[index]}
        for index in self.own:
            self.settings[index][1](self.outside[index])


class Guarded(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], guard: Guard) -> None:
        super().__init__(env)
        self.guard = guard

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        with self.guard:
            return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        with self.guard:
            return self.env.step(action)

    def render(self) -> Any:
        with self.guard:
            return self.env.render()

    def close(self) -> None:
        with self.guard:
            self.env.close()
