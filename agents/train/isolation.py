"""Keeps a run apart from the process around it, and sees that it ends even if its env does not."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from zlib import crc32

import numpy as np
import torch

from ..envs.guard import Guard
from ..envs.recipe import derive_seed
from ..errors import EnvError, RunError
from ..ipc.descendants import descendants, end_all_but
from ..ipc.stop import Stop
from ..ipc.watchdog import Watchdog
from ..log import logger
from ..tuned.recording import global_generators

# Torch has one global generator, from which dropout draws. Runs in threads take turns with it.
_turn = threading.RLock()
_turns = itertools.count()


@contextmanager
def seeded_globally(seed: int, index: int = 0) -> Iterator[None]:
    """Seeds torch's global generators for the block, and then restores the caller's streams."""
    with _turn, torch.random.fork_rng(devices=range(len(torch.cuda.default_generators))):
        next(_turns)
        for generator in global_generators():
            generator.manual_seed(derive_seed(seed, "global", index))
        yield


@contextmanager
def others_turn() -> Iterator[None]:
    """Lets other threads' runs have the generator for a block inside `seeded_globally`."""
    state = torch.get_rng_state()
    turn = next(_turns)
    try:
        _turn.release()
    except RuntimeError:  # a program that builds its own supervisor takes no turns
        yield
        return
    try:
        yield
    finally:
        _turn.acquire()
        if next(_turns) > turn + 1:
            torch.set_rng_state(state)


@contextmanager
def in_turn(draws: bool) -> Iterator[None]:
    """Gives other threads their turn during the block, or after it if it `draws` random numbers."""
    with nullcontext() if draws else others_turn():
        yield
    if draws:
        with others_turn():
            time.sleep(0)


def restore(generator: torch.Generator, state: np.ndarray) -> None:
    """Continues the generator's stream from `state`.

    Another kind of device cannot continue the stream, so there the state only seeds it.
    """
    if len(state) == len(generator.get_state()):
        generator.set_state(torch.tensor(state))
    else:
        generator.manual_seed(crc32(state.tobytes()))


class Isolation:
    def __init__(self, stop: Stop) -> None:
        self.stop = stop
        self.watchdog = Watchdog(stop.heard, logger.warning, self.rescue)
        # Saves what it can, and returns the message for the user.
        self.wind_up: Callable[[RunError], str] = str

    def __enter__(self) -> "Isolation":
        self.folder = os.getcwd()
        self.earlier = descendants()
        with ExitStack() as stack:
            stack.enter_context(Guard())  # which gives the caller's settings back
            stack.enter_context(torch.inference_mode(False))
            torch.set_grad_enabled(True)
            torch.set_default_dtype(torch.float32)
            if torch.empty(0).device.type != "cpu":
                torch.set_default_device(None)
            stack.enter_context(self.watchdog)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: Any) -> None:
        self.stack.close()
        env_failed = error is not None and isinstance(error.__cause__ or error, EnvError)
        if self.watchdog.late or env_failed:
            end_all_but(self.earlier)

    @contextmanager
    def for_the_caller(self) -> Iterator[None]:
        """Marks processes that start in the block as the caller's, to outlive an env's failure."""
        before = descendants()
        try:
            yield
        finally:
            self.earlier |= descendants() - before

    def rescue(self, message: str) -> None:
        """Winds up the run from the watchdog's thread, when an env is stuck outside Python."""
        os.chdir(self.folder)
        logger.error(self.wind_up(EnvError(message)))
        end_all_but(self.earlier)
        interactive = hasattr(sys, "ps1")  # a notebook holds more than this run
        if self.watchdog.thread == threading.main_thread().ident and not interactive:
            os._exit(128 + self.stop.heard() if self.stop.heard() else 1)
