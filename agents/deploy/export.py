"""Writes a policy as ONNX: the env's own observations in, its own actions out.

The input `observation` is float32 and has a batch axis. A Box keeps its shape; any other space is
as `gymnasium.spaces.flatten` gives it. The same goes for the output `action`, except that
discrete actions are int64, one for each choice. Each image is a further input, under its own name.
"""

import copy
import io
import json
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from ..envs.layout import leaves
from ..envs.task import Task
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
        if task.factors:
            chosen = [piece.argmax(dim=-1) for piece in actions.split(task.factors, dim=-1)]
            actions = torch.stack(chosen, dim=-1) + torch.tensor(task.starts)
            return actions.reshape(-1, *space.shape) if space.shape else actions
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
    if task.options:
        shape = [len(task.factors)] if space.shape is None else space.shape
        return words | {"action": f"int64 {['batch', *shape]}".replace("'", "")}
    return words | {"action": columns(space, actions)}


def duties(task: Task) -> dict[str, str]:
    """What the env's wrapping did in training, and the caller of the file must do instead."""
    texts = {
        "atari": "wrap the env, made with frameskip=1, in Gymnasium's AtariPreprocessing",
        "wrappers": "wrap the env in {}",
        "masks": "fill action_mask with 1 for each legal option, and 0 for the others",
        "action_repeat": "repeat each action for {} steps",
        "pixels": "observe the env's rendering, averaged down to {} pixels a side",
        "frame_stack": "give the last {} observations, oldest first, with copies of an episode's "
        "first one until there are so many",
    }
    shaping = task.shaping
    return {
        f"you supply {k}": texts[k].format(json.dumps(shaping[k])) for k in texts if k in shaping
    }


def export_onnx(actor: nn.Module, task: Task, path: Path) -> None:
    onnx = import_extra("onnx", "--export", "onnx")
    space, layout, words = task.observation_space, task.layout, interface(task)
    shape = space.shape if isinstance(space, spaces.Box) else (layout.vector_size,)
    examples = [torch.zeros(2, *shape)] * bool(layout.vectors)
    examples += [torch.zeros(2, *p.shape, dtype=getattr(torch, p.dtype)) for p in layout.images]
    content = io.BytesIO()
    with warnings.catch_warnings(), ExitStack() as stack:
        # A copy shares its normaliser, which must go back to the actor's device.
        stack.callback(actor.to, next(actor.parameters()).device)
        warnings.simplefilter("ignore")  # that arrays become constants, which is the purpose
        torch.onnx.export(
            Standalone(copy.deepcopy(actor), task).cpu().eval(), tuple(examples), content,  # type: ignore[arg-type]
            input_names=list(words)[: len(examples)], output_names=["action"], opset_version=17,
            dynamo=False, dynamic_axes={name: {0: "batch"} for name in words},
        )  # fmt: skip
    model = onnx.load_from_string(content.getvalue())
    onnx.helper.set_model_props(model, words | duties(task))
    with replacing(path) as file:
        file.write(model.SerializeToString())
