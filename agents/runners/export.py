"""Writes a policy as ONNX: the env's own observations in, its own actions out.

The input `observation` is float32 and has a batch axis. A Box keeps its shape; any other space is
as `gymnasium.spaces.flatten` gives it. The same goes for the output `action`, except that a
discrete action is an int64 of shape `[batch]`.
"""

import io
import warnings
from pathlib import Path

import torch
from gymnasium import spaces
from torch import Tensor, nn

from ..collectors.task import Task
from ..errors import import_extra
from ..records.atomic import replacing


class Standalone(nn.Module):
    """The actor's mean action, between what `Task.observation` and `Task.action` do."""

    def __init__(self, actor: nn.Module, task: Task) -> None:
        super().__init__()
        self.actor, self.task = actor, task

    def forward(self, observations: Tensor) -> Tensor:
        task, space = self.task, self.task.action_space
        flat = observations.reshape(-1, task.observation_size)
        actions = self.actor(flat * torch.from_numpy(task.observation_scale)).mode()
        if isinstance(space, spaces.Discrete):
            return actions[:, 0].long() + int(space.start)
        middle, reach, low, high = (
            torch.from_numpy(array).float()
            for array in (task.middle, task.reach, task.low, task.high)
        )
        actions = (middle + reach * actions).maximum(low).minimum(high)
        if len(task.whole):
            whole = torch.tensor([index in task.whole for index in range(task.action_size)])
            actions = torch.where(whole, actions.round(), actions)
        return actions.reshape(-1, *space.shape) if isinstance(space, spaces.Box) else actions


def export_onnx(actor: nn.Module, task: Task, path: Path) -> None:
    import_extra("onnx", "--export", "onnx")
    space = task.observation_space
    shape = space.shape if isinstance(space, spaces.Box) else (task.observation_size,)
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that arrays become constants, which is the purpose
        torch.onnx.export(
            Standalone(actor, task), (torch.zeros(2, *shape),), content,  # type: ignore[arg-type]
            input_names=["observation"], output_names=["action"], opset_version=17, dynamo=False,
            dynamic_axes={"observation": {0: "batch"}, "action": {0: "batch"}},
        )  # fmt: skip
    with replacing(path) as file:
        file.write(content.getbuffer())
