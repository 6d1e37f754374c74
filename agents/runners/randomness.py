"""Torch's generators: the global one, which dropout and `nn.Linear` draw from, and stored ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

import numpy as np
import torch

from ..collectors.seeds import derive_seed


def global_generators(device: torch.device | str) -> dict[str, torch.Generator]:
    """The CPU's, and the GPU's if `device` is one, by their names in a checkpoint."""
    found, device = (
        {"global generator": torch.default_generator},
        torch.empty(0, device=device).device,
    )
    if device.type == "cuda":
        found["GPU generator"] = torch.cuda.default_generators[device.index]
    return found


@contextmanager
def seeded_globally(seed: int, index: int = 0, device: str = "cpu") -> Iterator[None]:
    """The caller's own streams go on afterwards as if nothing had happened."""
    states = [(g, g.get_state()) for g in global_generators(device).values()]
    try:
        for generator, _ in states:
            generator.manual_seed(derive_seed(seed, "global", index))
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)


def restore(generator: torch.Generator, state: np.ndarray) -> None:
    """Another kind of device cannot continue the stream, so there the state only seeds it."""
    if len(state) == len(generator.get_state()):
        generator.set_state(torch.tensor(state))
    else:
        generator.manual_seed(crc32(state.tobytes()))
