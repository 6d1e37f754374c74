"""Convolutional encoders: each image gives features, and the vector joins them as it is.

Axes before an image's height and width, such as a stack's, count as channels.
Copy it into a folder with augment.py.
"""

import math
from collections.abc import Sequence
from typing import Any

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
        shape, channels_last, self.scale = picture
        if channels_last:
            height, width, self.colours = shape[-3:]
        else:
            height, width = shape[-2:]
            self.colours = 1
        channels = math.prod(shape) // (height * width)
        planes = channels // self.colours
        self.shape = (planes, height, width, self.colours)

        shorter_side = min(height, width)
        is_grid = shorter_side <= LARGEST_GRID
        if kind == "auto":
            kind = "grid" if is_grid else "small"
        if shift is None:
            shift = 0 if is_grid else round(shorter_side / 21)  # DrQ's 4 pixels in 84
        self.shift = shift

        layers, features = KINDS[kind]
        self.layers = nn.ModuleList()
        self.activations = math.prod(shape)  # numbers, per image
        for outputs, size, stride in layers:
            pad_height = 0
            pad_width = 0
            if size == stride:  # without overlap, the pixels that are left over would never be seen
                pad_height = (-height % stride + 1) // 2
                pad_width = (-width % stride + 1) // 2
            self.layers.append(nn.Conv2d(channels, outputs, size, stride, (pad_height, pad_width)))
            channels = outputs
            height = (height + 2 * pad_height - size) // stride + 1
            width = (width + 2 * pad_width - size) // stride + 1
            if min(height, width) < 1:
                raise ValueError(f"an image of {shape} is too small for the {kind} encoder")
            self.activations += channels * height * width
        self.head = nn.Linear(channels * height * width, features)
        self.brightness = nn.Parameter(torch.zeros(features))
        self.norm = nn.LayerNorm(features)

    def forward(self, images: Tensor) -> Tensor:
        images = images.reshape(-1, *self.shape)
        # A bright background would drown what moves, so brightness goes past the convolutions.
        level = images.flatten(1).float().mean(dim=1, keepdim=True)
        if self.training and self.shift:
            images = shifted(images, self.shift)
        first, *later = self.layers
        lines = (images.flatten(3).float() - level[..., None, None]) * self.scale
        hidden = self.across_colours(first, lines).relu()
        for layer in later:
            hidden = layer(hidden).relu()
        features = self.head(hidden.permute(0, 2, 3, 1).flatten(1))
        return self.norm(features + self.brightness * level * self.scale).tanh()

    def across_colours(self, layer: Any, lines: Tensor) -> Tensor:
        """Applies `layer` to images whose colours lie along each line, as reordering is slow."""
        kernel = layer.weight.unflatten(1, (-1, self.colours)).permute(0, 3, 4, 2, 1).flatten(2, 3)
        # The result has its channels last in memory, like the kernel, which suits later layers.
        kernel = kernel.contiguous().permute(0, 3, 1, 2)
        stride = (layer.stride[0], layer.stride[1] * self.colours)
        padding = (layer.padding[0], layer.padding[1] * self.colours)
        return nn.functional.conv2d(lines, kernel, layer.bias, stride, padding)


class ImageEncoder(nn.Module):
    def __init__(
        self, pictures: Sequence[Picture], kind: str = "auto", shift: int | None = None
    ) -> None:
        super().__init__()
        self.eyes = nn.ModuleList(Convolutions(picture, kind, shift) for picture in pictures)

    def forward(self, vector: Tensor, *images: Tensor) -> Tensor:
        features = [eye(image) for eye, image in zip(self.eyes, images, strict=True)]
        return torch.cat([*features, vector], dim=-1)
