"""Every random stream of a run, derived from its one seed. Nothing seeds globally."""

from zlib import crc32

import numpy as np


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """Unrelated for any two different calls, so neighbouring run seeds share no episode."""
    sequence = np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), *indices))
    return int(sequence.generate_state(1)[0] >> 1)  # some envs take only a signed 32-bit seed
