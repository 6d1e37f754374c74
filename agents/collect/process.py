"""Runs groups of envs in subprocesses, which step while the learner updates."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from ..envs.recipe import Recipe
from ..errors import EnvError, RunError
from ..ipc.child import Child, childs_watchdog, packed, unpacked
from ..ipc.watchdog import CLOSING, FORCE
from ..ipc.wire import Channel
from .group import LocalGroup, Outcomes, Start
from .worker import DistantGroup, serve


def work(channel: Channel) -> None:
    def open_group(first: dict[str, Any]) -> LocalGroup:
        recipe = Recipe.from_json(first)._replace(factory=unpacked(first["factory"]))
        return LocalGroup(recipe, first["count"])

    with childs_watchdog(channel):
        serve(channel, open_group)


class ProcessGroup(DistantGroup):
    kind = "in subprocesses"

    def __init__(self, recipe: Recipe, count: int = 1) -> None:
        factory = packed(recipe.factory)
        self.child = Child(work)
        self.killed = False
        super().__init__(self.child.channel, recipe, count, factory=factory)

    def interrupt(self, late: float) -> None:
        self.child.hang_up()  # the child then says where its env is stuck
        if late > FORCE + 2:
            self.killed = True
            self.child.kill()

    def lost(self, error: OSError) -> RunError:
        what = "hung, and was ended" if self.killed else "died"
        return EnvError(f"the process of {self.label} {what} ({self.child.ending()})")

    def close(self) -> None:
        self.child.close(self.count * (self.recipe.timeout or CLOSING))


def start_processes(stack: ExitStack, recipe: Recipe, shares: list[int]) -> list[ProcessGroup]:
    """Starts one process for each share, all at once. `stack` will close them together."""
    with ExitStack() as attempt:
        groups: list[ProcessGroup] = []
        for share in shares:
            groups.append(ProcessGroup(recipe, share))
            attempt.callback(groups[-1].close)
        for group in groups:
            attempt.callback(group.child.hang_up)
        for group in groups:
            group.connect()
        stack.push(attempt.pop_all())
    return groups


class Apart:
    """Acts as one group, but gives each env a process of its own."""

    kind = ProcessGroup.kind
    batched = False

    def __init__(self, recipe: Recipe, count: int) -> None:
        self.recipe = recipe
        self.count = count
        self.stack = ExitStack()
        self.groups = start_processes(self.stack, recipe, [1] * count)
        self.task = self.groups[0].task

    def begin(self, seed: int, purpose: str, starts: list[Start]) -> list[tuple[np.ndarray, float]]:
        pairs = zip(self.groups, starts, strict=True)
        return [group.begin(seed, purpose, [start])[0] for group, start in pairs]

    def states(self) -> list[Any]:
        return [group.states()[0] for group in self.groups]

    def send(self, actions: np.ndarray) -> None:
        for group, action in zip(self.groups, actions, strict=True):
            group.send(action[None])

    def receive(self) -> Outcomes:
        return Outcomes.joined([group.receive() for group in self.groups])

    def close(self) -> None:
        self.stack.close()
