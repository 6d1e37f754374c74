"""Adam as one call of torch's fused kernel, with no Python logic for a tape to miss.

It is a `torch.optim.Optimizer` with the defaults and the `state` of `torch.optim.Adam`. The
learning rate reaches the kernel in a tensor, so a scheduler can move it under a tape.
Copy it into a folder with private.py.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import private

# A dead unit's moments decay into denormal numbers, which many CPUs process very slowly. This
# much weight decay keeps them normal for free, and is too small to move a float32 weight.
DENORMAL_GUARD = 1e-13


class ParameterGroup(dict[str, Any]):
    """A group of parameters, whose `rate` follows its "lr"."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.cell = np.array(float(options["lr"]))
        self.rate = torch.from_numpy(self.cell)  # until `rate_on` moves it to a GPU
        self.looks = 0  # at "lr" itself, which a tape must know about

    def __getitem__(self, key: str) -> Any:
        self.looks += key == "lr"
        return super().__getitem__(key)

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "lr":
            self.looks += 1
            self.cell[()] = value
            if not self.rate.is_cpu:
                self.rate.fill_(value)

    def rate_on(self, device: torch.device) -> Tensor:
        if self.rate.device != device:
            self.rate = torch.full((), float(self.cell), dtype=torch.float32, device=device)
        return self.rate

    def update(self, *args: Any, **options: Any) -> None:
        for key, value in dict(*args, **options).items():
            self[key] = value

    def __ior__(self, other: Any) -> "ParameterGroup":  # type: ignore[override,misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return ParameterGroup, (dict(self),)


class Moments(defaultdict[Tensor, Any]):
    """An optimiser's state. Zeros are as good as none, and a tape need not be recorded again."""

    def clear(self) -> None:
        for state in self.values():
            for moment in state.values():
                moment.zero_()


class FusedAdam(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        defaults = {"lr": lr, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": weight_decay}
        super().__init__(parameters, defaults)
        self.state = Moments(dict, self.state)
        self._opt_called = True  # which a scheduler would otherwise set inside a recording

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Torch's own, like its `zero_grad`, imports its compiler, which takes seconds."""
        given = param_group["params"]
        parameters = [given] if isinstance(given, Tensor) else list(given)
        self.param_groups.append(
            ParameterGroup(self.defaults | param_group | {"params": parameters})
        )
        for parameter in parameters:
            self.moments(parameter)
            self.param_groups[-1].rate_on(parameter.device)  # type: ignore[attr-defined]

    def moments(self, parameter: Tensor) -> list[Tensor]:
        """They are made anew if they have been taken out of the state."""
        state = self.state[parameter]
        if not state:
            state["step"] = torch.zeros((), device=parameter.device)
            state |= {key: torch.zeros_like(parameter) for key in ("exp_avg", "exp_avg_sq")}
        elif state["step"].device != parameter.device:  # its part has moved to a GPU since
            state |= {key: moment.to(parameter.device) for key, moment in state.items()}
        return [state[key] for key in ("step", "exp_avg", "exp_avg_sq")]

    def __setstate__(self, state: dict[str, Any]) -> None:
        groups = list(map(ParameterGroup, state["param_groups"]))
        super().__setstate__(
            state | {"param_groups": groups, "state": Moments(dict, state["state"])}
        )

    def _patch_step_function(self) -> None:
        """Leaves out the profiler's wrapper around `step`."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [p for p in group["params"] if p.grad is not None]
            if not parameters:
                continue
            steps, means, squares = map(list, zip(*map(self.moments, parameters), strict=True))
            rate = group.rate_on(parameters[0].device)  # type: ignore[attr-defined]
            decay = group["weight_decay"]
            if decay and (group.get("decoupled_weight_decay") or isinstance(self, FusedAdamW)):
                private.multiply_each(parameters, 1 - rate * decay)
                decay = 0
            private.add_to_each(steps, 1)
            private.fused_adam(
                parameters, [parameter.grad for parameter in parameters], means, squares, (), steps,
                lr=rate, beta1=group["betas"][0], beta2=group["betas"][1], eps=group["eps"],
                weight_decay=decay or DENORMAL_GUARD, amsgrad=False, maximize=False,
            )  # fmt: skip
            # The kernel does not tell autograd, which must refuse to use the old weights.
            torch.autograd.graph.increment_version(parameters)


class FusedAdamW(FusedAdam, torch.optim.AdamW):  # type: ignore[misc]
    """What `make_recordable` turns torch's AdamW into."""


class FusedTorchAdam(FusedAdam, torch.optim.Adam):  # type: ignore[misc]
    """The same for torch's Adam."""


# A scheduler warns of a `step` without this mark.
FusedAdam.step._wrapped_by_lr_sched = True  # type: ignore[attr-defined]


def make_recordable(optimizer: torch.optim.Optimizer) -> None:
    """Gives torch's own Adam or AdamW the step of `FusedAdam`, and leaves any other as it is.

    Torch's step reads its count into Python, which no tape can repeat.
    """
    kinds: dict[type, type] = {torch.optim.Adam: FusedTorchAdam, torch.optim.AdamW: FusedAdamW}
    if type(optimizer) not in kinds or private.has_step_hooks(optimizer):
        return
    if any(group["amsgrad"] or group["maximize"] for group in optimizer.param_groups):
        return
    optimizer.__class__ = kinds[type(optimizer)]
    assert isinstance(optimizer, FusedAdam)
    vars(optimizer).pop("step", None)  # a scheduler's wrapper around the old one
    groups = optimizer.param_groups
    optimizer.param_groups = []
    optimizer.state = Moments(dict, optimizer.state)
    optimizer._opt_called = True
    for group in groups:
        optimizer.add_param_group(group)
