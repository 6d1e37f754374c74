"""Steps a simulator whose tensors are on the learner's GPU, without a copy to the host or back.

The returns of episodes, and the check for non-finite numbers, wait until the run next logs.
"""

from functools import partial
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..envs.autoreset import last_observations
from ..errors import EnvError
from .batched import NO_LAST, BatchedGroup
from .collector import Collector, Steps
from .group import Outcomes


def stays_on(collector: Collector, device: str) -> bool:
    """It takes boxes of numbers both ways, as Isaac Lab and ManiSkill have them."""
    group = collector.groups[0]
    if not isinstance(group, BatchedGroup) or group.task.images or group.task.rounds_actions:
        return False
    collector.ready()  # a simulator shows its device at its first reset
    boxes = [group.task.action_space, *(part.space for part in group.task.layout.parts)]
    return (
        all(isinstance(box, spaces.Box) for box in boxes)
        and group.simulator.device == torch.empty(0, device=device).device
        and group.simulator.mode == "SameStep"
        and group.recipe.action_repeat == 1
        and not group.simulator.imposed_limit
    )


class DeviceCollector(Collector):
    observations: Any

    def __init__(self, begun: Collector) -> None:
        """It takes the place of a collector that `stays_on` the device."""
        vars(self).update(vars(begun))
        self.group = cast(BatchedGroup, self.groups[0])
        self.tensor = partial(
            torch.as_tensor, dtype=torch.float32, device=self.group.simulator.device
        )
        task = self.group.task
        self.middle, self.reach, self.scale = map(
            self.tensor, (task.actions.middle, task.actions.reach, task.layout.scale)
        )
        self.unread: list[tuple[Tensor, dict[str, Any]]] = []
        self.observations = self.tensor(self.observations)

    def rebuild(self, episodes: list[int], histories: list[np.ndarray]) -> None:
        super().rebuild(episodes, histories)
        self.observations = self.tensor(self.observations)

    def send(self, actions: Any) -> None:
        self.actions: Any = self.tensor(actions).clone()  # the next decision overwrites them

    def rows(self, raw: Any) -> Tensor:
        parts = [part.take(raw).reshape(self.count, -1).float() for part in self.task.layout.parts]
        return torch.cat(parts, dim=1) * self.scale

    def receive(self) -> Steps:
        steps: Steps = self.group.attempt(self.group.steps, self.step)
        return steps

    def step(self) -> Steps:
        shape = self.task.action_space.shape or ()
        commands = (self.middle + self.reach * self.actions).reshape(self.count, *shape)
        raw, rewards, terminated, truncated, info = self.group.simulator.env.step(commands)
        rewards = rewards.reshape(-1).float()
        terminated, truncated = (flags.reshape(-1) != 0 for flags in (terminated, truncated))
        terminated = terminated | (truncated & self.group.simulator.is_finite_horizon)
        before = self.observations
        now = self.rows(raw)
        ended = terminated | truncated
        last = last_observations(info)
        following = (before if last is None else self.rows(last)).where(ended[:, None], now)
        has_last = terminated | ~truncated | (last is not None)
        finite = (now.sum(dim=1) + following.sum(dim=1) + rewards).isfinite()
        numbers = torch.stack(
            [rewards, *(x.float() for x in (terminated, truncated, has_last, finite))]
        )
        keys = self.group.recipe.info_keys
        final = info.get("final_info", {})
        asked = [{key: _kept(own[key]) for key in keys if key in own} for own in (info, final)]
        self.unread.append((numbers, asked[0] | {"final_info": asked[1]}))
        following = following.nan_to_num()
        self.observations = now.nan_to_num()
        columns: Any = before, self.actions, rewards.nan_to_num(), following, terminated, truncated
        return Steps._make([*columns, finite, {}])

    def settle(self) -> None:
        unread = self.unread
        self.unread = []
        none = np.zeros(0)
        numbers: Any = unread and torch.stack([own for own, _ in unread]).numpy(force=True)
        for (rewards, *flags), (_, info) in zip(numbers, unread, strict=True):
            terminated, truncated, has_last, finite = np.array(flags, bool)
            if not finite.all():
                raise EnvError(f"training env {finite.argmin()} returned a non-finite number")
            self.group.check_mode(terminated, truncated, {})
            if not has_last.all():
                self.group.notices(NO_LAST)
            facts = self.group.with_final_facts(info, terminated | truncated, finite)
            self.count_ends(Outcomes(rewards, none, terminated, truncated, finite, facts, none))

    def state(self) -> dict[str, Any]:
        return super().state() | ({} if self.due else {"observations": self.first})


def _kept(value: Any) -> Any:
    """A simulator overwrites its tensors."""
    return value.clone() if isinstance(value, Tensor) else value
