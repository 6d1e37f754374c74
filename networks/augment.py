"""Random shifts (DrQ, arXiv 2004.13649), which are what makes SAC learn from pixels.

Each image of a batch moves as a whole, with all its frames, and its edge fills the gap. It draws
from torch's global generator, as dropout does. Needs no sibling file.
"""

import torch
from torch import Tensor


def shifted(images: Tensor, most: int) -> Tensor:
    """`[batch, height, width, ...]`, by up to `most` pixels in each direction."""
    count, height, width = images.shape[:3]
    down, right = torch.randint(-most, most + 1, (2, count, 1, 1))
    rows = (torch.arange(height)[:, None] + down).clamp(0, height - 1)
    columns = (torch.arange(width) + right).clamp(0, width - 1)
    return images[torch.arange(count)[:, None, None], rows, columns]
