"""The state of a learner's parts, by name, for checkpoints and for Hogwild's shared memory.

A part reports its own state through `state_dict` and `load_state_dict`, as every `nn.Module` does.
The state of an optimiser that is an attribute of a part is named after the weights that it moves.
Needs no sibling file.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

State = dict[str, Any]  # tensors, and for a part that reports them, anything that JSON can hold


def state_of(parts: Mapping[str, object]) -> State:
    """The tensors are the live ones."""
    state = _weights(parts)
    for name, moments in _moments(parts, state):
        state |= {f"{name}.{key}": value for key, value in moments.items()}
    return state


@torch.no_grad()
def load_state(parts: Mapping[str, object], state: State) -> None:
    """Copies in place, so that optimisers, tapes and shared memory keep pointing at the tensors."""
    state = renumbered(state, like=_weights(parts))
    for name, part in _reporters(parts):
        if isinstance(part, Tensor):
            part.copy_(_like(part, state[name]))
        else:
            live = _report(part)
            part.load_state_dict({key: _like(live[key], state[_join(name, key)]) for key in live})
    weights = _weights(parts)
    for name, moments in _moments(parts, weights):
        for key in (key for key in state if key.rpartition(".")[0] == name):
            moment = key.rpartition(".")[2]
            if isinstance(moments.get(moment), Tensor):
                moments[moment].copy_(_like(moments[moment], state[key]))
            else:  # an optimiser that makes its state at its first step
                device = "cpu" if moment == "step" else weights[name].device  # as torch has them
                moments[moment] = torch.tensor(state[key], device=device)


def renumbered(state: State, like: State) -> State:
    """Preparations are matched in their order, so that those without a state may come and go."""

    def preparations(names: State) -> list[str]:
        parts = (name.partition(".")[0] for name in names if name.startswith("preparation"))
        return sorted(set(parts), key=lambda part: (len(part), part))

    numbers = dict(zip(preparations(state), preparations(like), strict=False))
    renamed = {}
    for name, value in state.items():
        part, dot, rest = name.partition(".")
        renamed[numbers.get(part, part) + dot + rest] = value
    return renamed


def schedules_of(parts: Mapping[str, object]) -> list[Any]:
    """The plain values of each scheduler that a part holds, and the rates that it has set."""
    return [
        [
            {k: v for k, v in scheduler.state_dict().items() if isinstance(v, int | float)},
            [float(group["lr"]) for group in scheduler.optimizer.param_groups],
        ]
        for scheduler in _held(parts, torch.optim.lr_scheduler.LRScheduler)
    ]


def load_schedules(parts: Mapping[str, object], schedules: list[Any]) -> None:
    schedulers = _held(parts, torch.optim.lr_scheduler.LRScheduler)
    for scheduler, (numbers, rates) in zip(schedulers, schedules, strict=False):
        vars(scheduler).update(numbers)
        for group, rate in zip(scheduler.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate


def optimizers_in(parts: Mapping[str, object]) -> list[torch.optim.Optimizer]:
    return _held(parts, torch.optim.Optimizer)


def _held(parts: Mapping[str, object], kind: type) -> list[Any]:
    held = list(parts.values())
    for _, part in _reporters(parts):
        for holder in part.modules() if isinstance(part, nn.Module) else [part]:
            held += getattr(holder, "__dict__", {}).values()
    return list({id(x): x for x in held if isinstance(x, kind)}.values())


def as_arrays(state: Mapping[str, Any]) -> State:
    return {k: v.numpy(force=True) if isinstance(v, Tensor) else v for k, v in state.items()}


def _join(name: str, key: str) -> str:
    return ".".join(filter(None, [name, key]))


def _like(live: object, stored: Any) -> Any:
    if not isinstance(live, Tensor):
        return stored
    if stored.shape != live.shape:
        raise ValueError(f"a tensor has shape {tuple(stored.shape)}, not {tuple(live.shape)}")
    return stored if isinstance(stored, Tensor) else torch.tensor(stored)


def _report(part: Any) -> State:
    if isinstance(part, Tensor):
        return {"": part}
    return part.state_dict(keep_vars=True) if isinstance(part, nn.Module) else part.state_dict()


def _reporters(parts: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    """A method stands for its object, unless that is inside an earlier part."""
    inside: set[int] = set()
    for name, given in parts.items():
        part = getattr(given, "__self__", given)
        reports = hasattr(part, "state_dict") and not isinstance(part, torch.optim.Optimizer)
        if (reports or isinstance(part, Tensor)) and id(part) not in inside:
            inside.update(map(id, part.modules() if isinstance(part, nn.Module) else [part]))
            yield name, part


def _weights(parts: Mapping[str, object]) -> State:
    return {
        _join(name, key): value
        for name, part in _reporters(parts)
        for key, value in _report(part).items()
    }


def _moments(parts: Mapping[str, object], weights: State) -> Iterator[tuple[str, State]]:
    """For each weight that an optimiser moves: its name, and what the optimiser keeps for it."""
    names: dict[int, list[str]] = {}  # a weight that two networks share has two
    for name, weight in weights.items():
        names.setdefault(id(weight), []).append(name)
    for optimizer in optimizers_in(parts):
        for group in optimizer.param_groups:
            for weight in (weight for weight in group["params"] if names.get(id(weight))):
                moments = optimizer.state[weight]
                if not moments and isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW):
                    # Hogwild has to share these before the first step would make them.
                    keys = ["exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * group["amsgrad"]
                    moments["step"] = torch.zeros(())
                    moments |= {key: torch.zeros_like(weight) for key in keys}
                yield names[id(weight)].pop(0), moments
