"""Random shifts (DrQ, arXiv 2004.13649), which are what makes SAC learn from pixels.

Each image of a batch moves as a whole, with all its frames, and its edge fills the gap. It draws
from torch's global generator, as dropout does. Needs no sibling file.
"""

import torch
from torch import Tensor


def shifted(images: Tensor, most: int) -> Tensor:
    """`[batch, planes, height, width, colours]`, by up to `most` pixels in each direction."""
    count, planes, height, width, colours = images.shape
    down, right = torch.randint(2 * most + 1, (2, count, 1, 1), device=images.device)
    each, plane, row = (torch.arange(n, device=images.device) for n in (count, planes, height))
    left_edge, right_edge = (images[:, :, :, i, None].expand(-1, -1, -1, most, -1) for i in (0, -1))
    wide = torch.cat([left_edge, images, right_edge], dim=3).flatten(3)
    crops = wide.unfold(3, width * colours, colours)  # views, so that whole lines are copied
    rows = (row + down - most).clamp(0, height - 1)
    return crops[each[:, None, None], plane[:, None], rows, right].unflatten(3, (width, colours))
