"""The state of a learner's parts, by name, for checkpoints and for Hogwild's shared memory.

A part reports its own state through `state_dict` and `load_state_dict`, as every `nn.Module` does.
The state of an optimiser that is an attribute of a part is named after the weights that it moves.
Needs no sibling file.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

State = dict[str, Any]  # tensors, and for a part that reports them, anything that JSON can hold


def state_of(parts: Mapping[str, object]) -> State:
    """Returns the parts' weights and their optimisers' moments, as the live tensors, not copies."""
    state = _weights(parts)
    for name, moments in _moments(parts, state):
        for key, value in moments.items():
            state[f"{name}.{key}"] = value
    return state


@torch.no_grad()
def load_state(parts: Mapping[str, object], state: State) -> None:
    """Copies `state` into the parts' own tensors.

    The copy is in place, so that optimisers, compiled updates and shared memory keep pointing at
    those tensors.
    """
    state = matched(state, like=_weights(parts))
    for name, part in _reporters(parts):
        if isinstance(part, Tensor):
            part.copy_(_like(part, state[name]))
        else:
            loaded = {}
            for key, live in _report(part).items():
                loaded[key] = _like(live, state[_join(name, key)])
            part.load_state_dict(loaded)
    weights = _weights(parts)
    for name, moments in _moments(parts, weights):
        for key in state:
            weight_name, _, moment = key.rpartition(".")
            if weight_name != name:
                continue
            if isinstance(moments.get(moment), Tensor):
                moments[moment].copy_(_like(moments[moment], state[key]))
            else:  # an optimiser that makes its state at its first step
                device = "cpu" if moment == "step" else weights[name].device  # as torch has them
                moments[moment] = torch.tensor(state[key], device=device)


def matched(state: State, like: State) -> State:
    """Returns `state` under the names of `like`, also if an earlier release saved it.

    Preparations are matched in their order, so that those without a state may come and go. A state
    without the floor of --ceiling gets that of `like`.
    """

    def preparations(names: State) -> list[str]:
        parts = {name.partition(".")[0] for name in names if name.startswith("preparation")}
        return sorted(parts, key=lambda part: (len(part), part))  # so that 2 comes before 10

    numbers = dict(zip(preparations(state), preparations(like), strict=False))
    renamed = {name: value for name, value in like.items() if name.endswith(".lowest")}
    for name, value in state.items():
        part, dot, rest = name.partition(".")
        renamed[numbers.get(part, part) + dot + rest] = value
    return renamed


def schedules_of(parts: Mapping[str, object]) -> list[Any]:
    """Returns the plain numbers of each scheduler that a part holds, and the rates it has set."""
    schedules = []
    for scheduler in _held(parts, torch.optim.lr_scheduler.LRScheduler):
        state = scheduler.state_dict()
        numbers = {key: value for key, value in state.items() if isinstance(value, int | float)}
        rates = [float(group["lr"]) for group in scheduler.optimizer.param_groups]
        schedules.append([numbers, rates])
    return schedules


def load_schedules(parts: Mapping[str, object], schedules: list[Any]) -> None:
    schedulers = _held(parts, torch.optim.lr_scheduler.LRScheduler)
    for scheduler, (numbers, rates) in zip(schedulers, schedules, strict=False):
        vars(scheduler).update(numbers)
        for group, rate in zip(scheduler.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate


def optimizers_in(parts: Mapping[str, object]) -> list[torch.optim.Optimizer]:
    return _held(parts, torch.optim.Optimizer)


def _held(parts: Mapping[str, object], kind: type) -> list[Any]:
    """Returns each object of this `kind` that is a part or an attribute inside one, once."""
    candidates = list(parts.values())
    for _, part in _reporters(parts):
        for holder in _with_submodules(part):
            candidates.extend(getattr(holder, "__dict__", {}).values())
    by_identity = {id(found): found for found in candidates if isinstance(found, kind)}
    return list(by_identity.values())


def _with_submodules(part: object) -> Iterable[object]:
    return part.modules() if isinstance(part, nn.Module) else [part]


def as_arrays(state: Mapping[str, Any]) -> State:
    arrays = {}
    for name, value in state.items():
        arrays[name] = value.numpy(force=True) if isinstance(value, Tensor) else value
    return arrays


def _join(name: str, key: str) -> str:
    if name and key:
        return f"{name}.{key}"
    return name or key


def _like(live: object, stored: Any) -> Any:
    if not isinstance(live, Tensor):
        return stored
    if stored.shape != live.shape:
        raise ValueError(f"a tensor has shape {tuple(stored.shape)}, not {tuple(live.shape)}")
    return stored if isinstance(stored, Tensor) else torch.tensor(stored)


def _report(part: Any) -> State:
    if isinstance(part, Tensor):
        return {"": part}
    if isinstance(part, nn.Module):
        return part.state_dict(keep_vars=True)
    return part.state_dict()


def _reporters(parts: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    """Yields each part that has a state, with its name, unless it is inside an earlier part.

    A method stands for its object.
    """
    inside: set[int] = set()
    for name, given in parts.items():
        part = getattr(given, "__self__", given)
        reports = hasattr(part, "state_dict") and not isinstance(part, torch.optim.Optimizer)
        has_state = reports or isinstance(part, Tensor)
        if has_state and id(part) not in inside:
            inside.update(id(member) for member in _with_submodules(part))
            yield name, part


def _weights(parts: Mapping[str, object]) -> State:
    weights = {}
    for name, part in _reporters(parts):
        for key, value in _report(part).items():
            weights[_join(name, key)] = value
    return weights


def _moments(parts: Mapping[str, object], weights: State) -> Iterator[tuple[str, State]]:
    """Yields the name of each weight that an optimiser moves, and the optimiser's state for it."""
    names: dict[int, list[str]] = {}  # a weight that two networks share has two
    for name, weight in weights.items():
        names.setdefault(id(weight), []).append(name)
    for optimizer in optimizers_in(parts):
        for group in optimizer.param_groups:
            for weight in group["params"]:
                unused_names = names.get(id(weight))
                if not unused_names:
                    continue
                moments = optimizer.state[weight]
                if not moments and isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW):
                    # Hogwild has to share these before the first step would make them.
                    moments["step"] = torch.zeros(())
                    moments["exp_avg"] = torch.zeros_like(weight)
                    moments["exp_avg_sq"] = torch.zeros_like(weight)
                    if group["amsgrad"]:
                        moments["max_exp_avg_sq"] = torch.zeros_like(weight)
                yield unused_names.pop(0), moments
