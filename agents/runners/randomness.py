"""Torch's generators: the global one, which dropout and `nn.Linear` draw from, and stored ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

import numpy as np
import torch

from ..collectors.seeds import derive_seed


@contextmanager
def seeded_globally(seed: int, index: int = 0) -> Iterator[None]:
    """The caller's own stream goes on afterwards as if nothing had happened."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "global", index))
        yield


def restore(generator: torch.Generator, state: np.ndarray) -> None:
    """Another kind of device cannot continue the stream, so there the state only seeds it."""
    if len(state) == len(generator.get_state()):
        generator.set_state(torch.tensor(state))
    else:
        generator.manual_seed(crc32(state.tobytes()))
