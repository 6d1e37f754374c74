"""Implements an Ape-X actor, which plays with recent weights and returns transitions in chunks."""

import importlib
import os
import sys
from typing import Any, NamedTuple

import numpy as np

from ..collect.batched import open_here
from ..collect.group import Group
from ..config.settings import Settings
from ..envs.recipe import recipe_of
from ..ipc.watchdog import Watchdog
from ..state import load_state
from ..train.machine import using_threads


class Chunk(NamedTuple):
    columns: list[np.ndarray]  # observations, actions, rewards, next observations, discounts
    envs: np.ndarray  # the env of each transition
    row_counts: list[int]  # transitions per step: n-step ones come late, then several at once
    returns: list[float]  # of the episodes that ended
    version: int  # the learner's update count when the weights were taken


def exploration_rate(index: int, actors: int) -> float:
    """Returns an actor's chance of a uniformly random action, as in Ape-X (arXiv 1803.00933)."""
    return 0.4 ** (1 + 7 * index / (actors - 1)) if actors > 1 else 0.0


def watchdog() -> Watchdog:
    """Returns a watchdog that ends an actor it cannot interrupt. The learner then restarts it."""
    return Watchdog(rescue=lambda _: os._exit(1))


class Actor:
    group: Group | None

    def __init__(self, builders: str, settings: Settings, serial: int) -> None:
        """`serial` is new for every actor ever started, so that none repeats an episode."""
        self.builders = builders
        self.settings = settings
        self.serial = serial
        self.version = -1
        self.group = None

    def start(self) -> None:
        """Makes the envs and the policy.

        This is not in `__init__`, where Ray would turn an env's error into a dead actor.
        """
        builders = importlib.import_module(self.builders)
        settings = self.settings
        del sys.argv[1:]  # an env's module may parse them
        self.group = group = open_here(recipe_of(settings), settings.worker)
        self.network = builders.build_learner(settings, group.task, self.serial).whole_actor
        self.rollout = builders.build_rollout(settings, [group], self.network, self.serial)

    def collect(self, steps: int, random_share: float, weights: tuple[int, Any] | None) -> Chunk:
        with using_threads(1), watchdog():
            if self.version < 0:
                self.start()
            if weights is not None:
                self.version, arrays = weights
                load_state({"": self.network}, arrays)
            rollout = self.rollout
            parts = []
            for _ in range(steps):
                rollout.collector.send(rollout.choose(random_share))
                parts.append(rollout.receive())
        returns = rollout.collector.finished
        rollout.collector.finished = []
        columns = zip(*(part.columns for part in parts if len(part)), strict=True)
        envs = np.concatenate([part.envs for part in parts])
        counts = list(map(len, parts))
        return Chunk(list(map(np.concatenate, columns)), envs, counts, returns, self.version)

    def close(self) -> None:
        if self.group is not None:
            with watchdog():
                self.group.close()
