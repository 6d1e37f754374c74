"""Wraps a policy to take the env's own observations and give its own actions, and writes ONNX.

The input `observation` is float32 and has a batch axis. A Box keeps its shape; any other space is
as `gymnasium.spaces.flatten` gives it. The same goes for the output `action`, except that a choice
is one number, and int64 if there are only choices. Each image is a further input, under its own
name. A memory takes `state`, and gives `next_state`.
"""

import copy
import io
import json
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from ..config.secrets import without_secrets
from ..envs.layout import dotted, leaves
from ..envs.task import Task
from ..errors import import_extra
from ..records.atomic import replacing

RESERVED = ("action", "next_state")  # the names of the outputs
NO_CHOICE = -(2**31)  # in place of NaN, among whole numbers


class Standalone(nn.Module):
    """Computes the actor's mean action, with what `Task.observation` and `Task.action` do to it."""

    def __init__(self, actor: Any, task: Task) -> None:
        super().__init__()
        self.actor = actor
        self.task = task
        self.state_size: int = actor.memory.state_size if hasattr(actor, "memory") else 0

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Takes the vector, the images and the state, in that order, each only if there is one."""
        layout = self.task.layout
        if layout.vectors:
            vector = inputs[0].reshape(-1, layout.vector_size) * torch.from_numpy(layout.scale)
            images = inputs[1 : 1 + len(layout.images)]
        else:
            vector = inputs[0].flatten(1)[:, :0].float()
            images = inputs[: len(layout.images)]
        if self.state_size:
            memory = self.actor.memory
            features = memory.step(memory.encoder.encode(vector, *images), inputs[-1])
            actions = self.actor.actor(features).mode()
            return self.for_the_env(actions), torch.cat([features[:, : memory.units], actions], -1)
        if isinstance(self.actor, nn.Sequential) and hasattr(self.actor[0], "encode"):
            encoder: Any = self.actor[0]
            return (self.for_the_env(self.actor[1](encoder.encode(vector, *images)).mode()),)
        return (self.for_the_env(self.actor(vector).mode()),)

    def for_the_env(self, actions: Tensor) -> Tensor:
        task = self.task
        space = self.task.action_space
        parts = []
        if isinstance(space, spaces.Discrete):
            return actions[:, 0].long() + int(space.start)
        if task.continuous:
            bounds = task.actions.middle, task.actions.reach, task.actions.low, task.actions.high
            middle, reach, low, high = (torch.from_numpy(array).float() for array in bounds)
            values = (middle + reach * actions[:, : task.continuous]).maximum(low).minimum(high)
            whole = torch.tensor([index in task.actions.whole for index in range(task.continuous)])
            if len(task.actions.whole):
                values = torch.where(whole, values.round(), values)
            parts.append(values)
        if task.factors:
            hot = actions[:, task.continuous :].split(task.factors, dim=-1)
            chosen = torch.stack([piece.argmax(dim=-1) for piece in hot], dim=-1)
            parts.append(chosen + torch.tensor(task.actions.starts))
        if task.is_mixed:
            joined = torch.cat([part.float() for part in parts], -1)
            return joined[:, torch.from_numpy(task.actions.order)]
        return parts[0] if space.shape is None else parts[0].reshape(-1, *space.shape)

    def examples(self, rows: int) -> tuple[Tensor, ...]:
        space = self.task.observation_space
        layout = self.task.layout
        shape = space.shape if isinstance(space, spaces.Box) else (layout.vector_size,)
        inputs = []
        if layout.vectors:
            inputs.append(torch.zeros(rows, *shape))
        for image in layout.images:
            inputs.append(torch.zeros(rows, *image.shape, dtype=getattr(torch, image.dtype)))
        if self.state_size:
            inputs.append(torch.zeros(rows, self.state_size))
        return tuple(inputs)


class Refusing(nn.Module):
    """Gives no plausible action for a reading that is not finite, and keeps the state as it was."""

    def __init__(self, model: Standalone) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        action, *state = self.model(*inputs)
        readings = inputs[: len(inputs) - len(state)]
        zeros = [(0 * x[..., None]).flatten(1).sum(1) for x in readings if x.is_floating_point()]
        if not zeros:
            return action, *state
        is_finite = torch.stack(zeros).sum(dim=0) == 0  # an infinity times 0 is NaN
        refusal = math.nan if action.is_floating_point() else NO_CHOICE
        action = action.where(is_finite.reshape(-1, *[1] * (action.dim() - 1)), refusal)
        return action, *(new.where(is_finite[:, None], inputs[-1]) for new in state)


@contextmanager
def standalone(actor: nn.Module, task: Task) -> Iterator[Standalone]:
    """Yields a `Standalone` copy of the actor on the CPU.

    The copy shares the actor's normaliser, so that is moved back to the actor's device afterwards.
    """
    device = next(actor.parameters()).device
    try:
        yield Standalone(copy.deepcopy(actor), task).cpu().eval()
    finally:
        actor.to(device)


def columns(space: Any, parts: list[tuple[str, Any]], one_hot: bool = True) -> str:
    """Describes where each part lies in a flattened space."""
    if isinstance(space, spaces.Box):
        return f"float32 {['batch', *space.shape]}".replace("'", "")
    places = []
    start = 0
    for name, part in parts:
        end = start + (spaces.flatdim(part) if one_hot else math.prod(part.shape))
        is_hot = one_hot and isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        if name[:1].isdigit():  # the parts of a Tuple have only numbers
            name = f"part {name}"
        note = " (one-hot)" if is_hot else ""
        places.append(f"{start}:{end} {name}{note}")
        start = end
    return f"float32 [batch, {start}], with the columns {', '.join(places)}"


def interface(model: Standalone) -> dict[str, str]:
    """Describes each input and the action in words, which the exported file keeps too."""
    task = model.task
    layout = model.task.layout
    space = model.task.action_space
    vectors = [(part.name, part.space) for part in layout.vectors]
    words = {}
    if vectors:
        words["observation"] = columns(task.observation_space, vectors)
    for part in layout.images:
        name = "image" if part.name in (*words, *RESERVED) else part.name
        while name in words:
            name += "_"
        words[name] = f"{part.dtype} {['batch', *part.shape]}".replace("'", "")
    if model.state_size:
        name = "memory_state" if "state" in words else "state"
        words[name] = f"float32 [batch, {model.state_size}], all zeros when an episode begins"
    actions = [(dotted(path), leaf) for path, leaf in leaves(space)]
    if not task.continuous:
        shape = [len(task.factors)] if space.shape is None else space.shape
        return words | {"action": f"int64 {['batch', *shape]}".replace("'", "")}
    return words | {"action": columns(space, actions, one_hot=False)}


def duties(task: Task) -> dict[str, str]:
    """Describes what the env's wrappers did in training, which the file's caller must now do."""
    texts = {
        "atari": "wrap the env, made with frameskip=1, in Gymnasium's AtariPreprocessing",
        "wrappers": "wrap the env in {}",
        "masks": "fill action_mask with 1 for each legal option, and 0 for the others",
        "origin": "subtract {} from the observation, in float64",
        "action_repeat": "repeat each action for {} steps",
        "pixels": "observe the env's rendering, averaged down to {} pixels a side",
        "action_history": "fill last_actions with the last {} actions, oldest first, each scaled "
        "from its bounds to [-1, 1] or one-hot, and with 0 before an episode's first",
        "frame_stack": "give the last {} observations, oldest first, with copies of an episode's "
        "first one until there are so many",
    }
    shaping = without_secrets(task.shaping)
    words = {}
    for key, text in texts.items():
        if key in shaping:
            words[f"you supply {key}"] = text.format(json.dumps(shaping[key]))
    return words


def write_onnx(model: Standalone, path: Path) -> None:
    onnx = import_extra("onnx", "--export", "onnx")
    words = interface(model)
    examples = model.examples(2)
    content = io.BytesIO()
    inputs = list(words)[:-1]
    outputs = ["action", "next_state"] if model.state_size else ["action"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that arrays become constants, as they should
        torch.onnx.export(
            Refusing(model).eval(), examples, content,  # type: ignore[arg-type]
            input_names=inputs, output_names=outputs, opset_version=17,
            dynamo=False, dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
        )  # fmt: skip
    graph = onnx.load_from_string(content.getvalue())
    onnx.helper.set_model_props(graph, words | duties(model.task))
    with replacing(path) as file:
        file.write(graph.SerializeToString())
