"""Random shifts (DrQ, arXiv 2004.13649), which are what makes SAC learn from pixels.

Each image of a batch moves as a whole, with all its frames, and its edge fills the gap. It draws
from torch's global generator, as dropout does. Needs no sibling file.
"""

import torch
from torch import Tensor


def shifted(images: Tensor, most: int) -> Tensor:
    """Returns the images, each moved by up to `most` pixels in each direction.

    They are `[batch, planes, height, width, colours]`.
    """
    count, planes, height, width, colours = images.shape
    device = images.device
    # Each crop's corner, in an image that is padded by `most` on every side.
    tops, lefts = torch.randint(2 * most + 1, (2, count, 1, 1), device=device)
    image_indices = torch.arange(count, device=device)
    plane_indices = torch.arange(planes, device=device)
    row_indices = torch.arange(height, device=device)

    # Sideways, the edges are repeated, and `crops` holds every horizontal shift.
    left_edge = images[:, :, :, 0, None].expand(-1, -1, -1, most, -1)
    right_edge = images[:, :, :, -1, None].expand(-1, -1, -1, most, -1)
    padded = torch.cat([left_edge, images, right_edge], dim=3).flatten(3)
    crops = padded.unfold(3, width * colours, colours)  # views, so that whole lines are copied

    # Up and down, clamping the row repeats the edge.
    rows = (row_indices + tops - most).clamp(0, height - 1)
    lines = crops[image_indices[:, None, None], plane_indices[:, None], rows, lefts]
    return lines.unflatten(3, (width, colours))
