"""Memory that Hogwild's processes share: a learner's whole state, and a few counters.

It lives in a file without a name, so nothing is left behind however the run ends.
"""

import mmap
import os
import tempfile

import numpy as np
import torch

from ..sac import SAC

ALIGNMENT = 64  # a cache line


def new_shared_file() -> int:
    """The descriptor, to hand to child processes and to close."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("sackit-hogwild")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Shared:
    def __init__(self, descriptor: int, learner: SAC, workers: int) -> None:
        """Moves `learner` into the file. The first process to do so gives it its values."""
        state = learner.state_dict().values()
        tensors = list({id(t): t for t in state if torch.is_tensor(t) and t.numel()}.values())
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
