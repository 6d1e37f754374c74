"""Lets any function of an observation, such as a PID controller, stand in for a policy."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ..envs.task import Task
from ..errors import UserError, told


class Controller:
    """Takes and gives what a policy does. A function that has `reset` is copied for each env."""

    def __init__(self, function: Callable[[Any], Any], task: Task, envs: int) -> None:
        self.task = task
        self.functions = [function] * envs
        if hasattr(function, "reset"):
            self.functions[1:] = [copy.deepcopy(function) for _ in range(envs - 1)]

    def reset(self) -> None:
        for function in self.functions:
            if hasattr(function, "reset"):
                function.reset()

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.array(list(map(self.action, self.functions, rows)))

    def action(self, function: Callable[[Any], Any], row: np.ndarray) -> np.ndarray:
        """Continuous actions are clipped to their bounds, as an actuator would clip them."""
        try:
            action = function(self.task.layout.raw(row))
        except Exception as error:
            raise UserError(f"The function to evaluate raised {told(error)}") from error
        return self.task.actions.checked(action, slack=np.inf)
