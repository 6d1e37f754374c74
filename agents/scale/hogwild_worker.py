"""A Hogwild worker runs the default loop on the shared learner, with its own envs and replay.

It obeys one order at a time, and ends each with a message that says `"idle": true`. The shared
memory lives in a file without a name, so nothing is left behind however the run ends.
"""

import importlib
import mmap
import os
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..collect.batched import open_here
from ..collect.tally import facts_of
from ..config.settings import Settings
from ..envs.recipe import recipe_of
from ..errors import EnvError, RunError, UserError
from ..ipc.child import childs_watchdog, unpacked
from ..ipc.wire import Channel, error_message
from ..records.atomic import retried
from ..records.checkpoint import reading_checkpoint, save_checkpoint
from ..sac import SAC
from ..train.isolation import seeded_globally
from ..train.sync import Schedule, SyncLoop

ALIGNMENT = 64  # a cache line


def new_shared_file() -> int:
    """Returns the descriptor of a new nameless file, for children. The caller must close it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("sackit-hogwild")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Shared:
    def __init__(self, descriptor: int, learner: SAC, workers: int) -> None:
        """Moves `learner` into the file. The first process to do so gives it its values."""
        by_identity = {}  # a tensor may appear under several names
        for value in learner.state_dict().values():
            if torch.is_tensor(value) and value.numel():
                by_identity[id(value)] = value
        tensors = list(by_identity.values())
        sizes = [8 * (1 + 2 * workers)] + [tensor.nbytes for tensor in tensors]
        starts = np.cumsum([0] + [size + -size % ALIGNMENT for size in sizes]).tolist()
        first = os.fstat(descriptor).st_size == 0
        if first:
            os.ftruncate(descriptor, starts[-1])
        memory = mmap.mmap(descriptor, starts[-1])

        counters = np.frombuffer(memory, np.int64, 1 + 2 * workers)
        self.limit = counters[:1]  # workers pause when the total of frames gets here
        # Each worker writes only its own entries, so no count is ever lost.
        self.frames, self.updates = counters[1:].reshape(2, workers)
        for tensor, start in zip(tensors, starts[1:-1], strict=True):
            place = torch.frombuffer(memory, dtype=tensor.dtype, count=tensor.numel(), offset=start)
            if first:
                place.copy_(tensor.detach().flatten())
            tensor.data = place.view(tensor.shape)


REPORT_SECONDS = 0.25
ENDING = -1  # this limit means that the run is over, so a slow env is interrupted


def own_share(settings: Settings) -> Settings:
    """Returns one worker's settings: -repm and --learning_starts are totals over all workers."""
    return replace(
        settings,
        replay_memory=-(-settings.replay_memory // settings.hogwild),
        learning_starts=-(-settings.learning_starts // settings.hogwild),
    )


def work(channel: Channel) -> None:
    setup = channel.receive()
    settings = own_share(
        Settings(**setup["flags"], settled=True, factory=unpacked(setup["factory"]))
    )
    builders = importlib.import_module(setup["builders"])
    index = setup["index"]
    try:
        with (
            childs_watchdog(channel) as watchdog,
            closing(open_here(recipe_of(settings), settings.worker)) as group,
            seeded_globally(settings.seed, index),
        ):
            learner = builders.build_learner(settings, group.task, index)
            shared = Shared(setup["descriptor"], learner, settings.hogwild)
            loop = builders.build_sync_loop(settings, [group], learner, index)
            parent_left = watchdog.stopping
            failure = dict[str, str]()
            watchdog.stopping = lambda: shared.limit[0] == ENDING or parent_left()
            while True:
                channel.send(report(loop) | failure | {"idle": True})
                order = channel.receive()
                failure = {}
                if "train" in order:
                    try:
                        train(loop, shared, index, Schedule(**order["train"]), channel)
                    except EnvError as error:  # the worker stays alive, to save its replay
                        shared.frames[index] -= loop.collector.count
                        failure = error_message(error)
                elif "save" in order:
                    state = {"loop": loop.state(), "generation": order["generation"]}
                    retried(partial(save_checkpoint, Path(order["save"]), state))
                else:
                    with reading_checkpoint(Path(order["load"])) as state:
                        loop.load_state(state["loop"])
    except (UserError, RunError) as error:
        channel.send(error_message(error))


def train(loop: SyncLoop, shared: Shared, index: int, schedule: Schedule, channel: Channel) -> None:
    reported = time.monotonic()
    while True:
        total = int(shared.frames.sum())
        if total >= shared.limit[0]:
            return
        updates = loop.updates
        # Count the frames before the step, or two workers could both take the last one.
        shared.frames[index] += loop.collector.count
        loop.step(schedule.fraction(total))
        shared.updates[index] += loop.updates - updates
        if time.monotonic() - reported > REPORT_SECONDS:
            channel.send(report(loop))
            reported = time.monotonic()


def report(loop: SyncLoop) -> dict[str, Any]:
    returns = [(total, facts_of(total)) for _, total in loop.episodes]
    loop.episodes.clear()
    return {"returns": returns, "scalars": loop.scalars()}
