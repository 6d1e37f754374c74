"""Writes a policy as ONNX: the env's own observations in, its own actions out.

The input `observation` is float32 and has a batch axis. A Box keeps its shape; any other space is
as `gymnasium.spaces.flatten` gives it. The same goes for the output `action`, except that a
discrete action is an int64 of shape `[batch]`. Each image is a further input, under its own name.
"""

import copy
import io
import warnings
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from ..collectors.layout import leaves
from ..collectors.task import Task
from ..errors import import_extra
from ..records.atomic import replacing


class Standalone(nn.Module):
    """The actor's mean action, between what `Task.observation` and `Task.action` do."""

    def __init__(self, actor: nn.Module, task: Task) -> None:
        super().__init__()
        self.actor, self.task = actor, task

    def forward(self, *inputs: Tensor) -> Tensor:
        task, space, layout = self.task, self.task.action_space, self.task.layout
        if layout.vectors:
            vector = inputs[0].reshape(-1, layout.vector_size) * torch.from_numpy(layout.scale)
        else:
            vector = inputs[0].flatten(1)[:, :0].float()
        if layout.images:
            encoder, actor = self.actor.children()
            policy = actor(encoder.encode(vector, *inputs[-len(layout.images) :]))  # type: ignore[operator]
        else:
            policy = self.actor(vector)
        actions = policy.mode()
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


def columns(space: spaces.Space[Any], parts: list[tuple[str, spaces.Space[Any]]]) -> str:
    """Where each part lies in a flattened space."""
    if isinstance(space, spaces.Box):
        return f"float32 {['batch', *space.shape]}".replace("'", "")
    places, start = [], 0
    for name, part in parts:
        end = start + spaces.flatdim(part)
        one_hot = isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        places.append(f"{start}:{end} {name}{' (one-hot)' * one_hot}")
        start = end
    return f"float32 [batch, {start}], with the columns {', '.join(places)}"


def interface(task: Task) -> dict[str, str]:
    """What each input and the output hold, in words. The file keeps this as its metadata."""
    layout, space = task.layout, task.action_space
    vectors = [(part.name, part.space) for part in layout.vectors]
    words = {"observation": columns(task.observation_space, vectors)} if vectors else {}
    for part in layout.images:
        name = "image" if part.name in words else part.name
        words[name] = f"{part.dtype} {['batch', *part.shape]}".replace("'", "")
    actions = [(".".join(map(str, path)), leaf) for path, leaf in leaves(space)]
    return words | {"action": "int64 [batch]" if task.choices else columns(space, actions)}


def export_onnx(actor: nn.Module, task: Task, path: Path) -> None:
    onnx = import_extra("onnx", "--export", "onnx")
    space, layout, words = task.observation_space, task.layout, interface(task)
    shape = space.shape if isinstance(space, spaces.Box) else (layout.vector_size,)
    examples = [torch.zeros(2, *shape)] * bool(layout.vectors)
    examples += [torch.zeros(2, *p.shape, dtype=getattr(torch, p.dtype)) for p in layout.images]
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that arrays become constants, which is the purpose
        torch.onnx.export(
            Standalone(copy.deepcopy(actor), task).cpu().eval(), tuple(examples), content,  # type: ignore[arg-type]
            input_names=list(words)[: len(examples)], output_names=["action"], opset_version=17,
            dynamo=False, dynamic_axes={name: {0: "batch"} for name in words},
        )  # fmt: skip
    model = onnx.load_from_string(content.getvalue())
    onnx.helper.set_model_props(model, words)
    with replacing(path) as file:
        file.write(model.SerializeToString())
