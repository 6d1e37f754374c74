"""Confines an env's changes of process-wide settings to that env.

The settings are the working directory, numpy's error handling, and torch's gradient mode, default
dtype, default device and number of threads.
"""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

Setting = tuple[Callable[[], Any], Callable[[Any], object]]  # a getter and a setter


def settings() -> list[Setting]:
    found: list[Setting] = [(os.getcwd, os.chdir), (np.geterr, lambda modes: np.seterr(**modes))]
    torch = sys.modules.get("torch")
    if torch is not None:  # a process without torch has no learner to protect
        found += [
            (torch.is_grad_enabled, torch.set_grad_enabled),
            (torch.get_default_dtype, torch.set_default_dtype),
            (torch.get_num_threads, torch.set_num_threads),
            (
                # torch 2.6 cannot report the default device after it has been unset.
                lambda: torch.empty(0).device,
                lambda device: torch.set_default_device(None if device.type == "cpu" else device),
            ),
        ]
    return found


@contextmanager
def random_streams_kept() -> Iterator[None]:
    """Restores the global random generators after the block, undoing its draws and seeding."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    with ExitStack() as stack:
        torch = sys.modules.get("torch")
        if torch is not None:
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            stack.enter_context(torch.random.fork_rng(devices=gpus))
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


class Guard:
    """Applies the settings that the env last made inside the block, and undoes them on leaving."""

    def __init__(self, own: dict[int, Any] | None = None) -> None:
        self.settings = settings()
        self.own = own or {}

    def __enter__(self) -> None:
        self.outside = [read() for read, _ in self.settings]
        for index, value in self.own.items():
            _, write = self.settings[index]
            write(value)

    def __exit__(self, *_error: object) -> None:
        inside = enumerate(read() for read, _ in self.settings)
        self.own = {index: value for index, value in inside if value != self.outside[index]}
        for index in self.own:
            _, write = self.settings[index]
            write(self.outside[index])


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
