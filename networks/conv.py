"""Convolutional encoders: each image gives features, and the vector joins them as it is.

Axes before an image's height and width, such as a stack's, count as channels. Copy with augment.py.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .augment import shifted

Picture = tuple[tuple[int, ...], bool, float]  # shape, whether channels are last, and scale to 1
# Channels, size and stride of each layer; and the features.
KINDS = {
    "grid": ([(16, 3, 1)], 128),  # MinAtar's (arXiv 1903.03176)
    "small": ([(32, 4, 4), (32, 3, 3)], 128),  # no patches overlap, which suits a CPU
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),  # DQN's (Mnih et al., 2015)
    "drq": ([(32, 3, 2), (32, 3, 1), (32, 3, 1), (32, 3, 1)], 50),  # arXiv 2004.13649
}
LARGEST_GRID = 23  # pixels a side


class Convolutions(nn.Module):
    def __init__(self, picture: Picture, kind: str = "auto", shift: int | None = None) -> None:
        super().__init__()
        shape, self.channels_last, self.scale = picture
        sides = list(shape[-3:-1] if self.channels_last else shape[-2:])
        channels, is_grid = math.prod(shape) // math.prod(sides), min(sides) <= LARGEST_GRID
        kind = kind if kind != "auto" else "grid" if is_grid else "small"
        self.shift = shift if shift is not None else 0 if is_grid else round(min(sides) / 21)
        layers, features = KINDS[kind]
        self.layers = nn.ModuleList()
        for outputs, size, stride in layers:
            # Without overlap, the pixels that are left over would never be seen.
            down, right = ((-side % stride + 1) // 2 * (size == stride) for side in sides)
            self.layers.append(nn.Conv2d(channels, outputs, size, stride, (down, right)))
            padded = zip(sides, (down, right), strict=True)
            channels, sides = outputs, [(side + 2 * p - size) // stride + 1 for side, p in padded]
            if min(sides) < 1:
                raise ValueError(f"an image of {shape} is too small for the {kind} encoder")
        self.head = nn.Linear(channels * math.prod(sides), features)
        self.norm = nn.LayerNorm(features)

    def forward(self, images: Tensor) -> Tensor:
        height = images.dim() - 2 - self.channels_last
        images = images.movedim((height, height + 1), (1, 2))
        if self.training and self.shift:
            images = shifted(images, self.shift)
        # With the channels last in memory, a convolution is one plain product.
        hidden = (images.reshape(*images.shape[:3], -1).float() * self.scale).permute(0, 3, 1, 2)
        hidden = hidden.contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            hidden = layer(hidden).relu()
        return self.norm(self.head(hidden.permute(0, 2, 3, 1).flatten(1))).tanh()


class ImageEncoder(nn.Module):
    def __init__(
        self, pictures: Sequence[Picture], kind: str = "auto", shift: int | None = None
    ) -> None:
        super().__init__()
        self.eyes = nn.ModuleList(Convolutions(picture, kind, shift) for picture in pictures)

    def forward(self, vector: Tensor, *images: Tensor) -> Tensor:
        features = [eye(image) for eye, image in zip(self.eyes, images, strict=True)]
        return torch.cat([*features, vector], dim=-1)
