"""Turns the observations that replay holds into features, for the actor and the critics alike.

Each is one row. Without images it is a float32 vector. With images it is bytes: those of that
vector, and then those of each image. `network(vector, *images)` returns `[batch, features]`. It
gets the images in the env's own shape, as uint8, or as float32 if they are not bytes.
Copy it into a folder with normalizer.py.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .normalizer import Normalizer

Image = tuple[int, tuple[int, ...], str]  # its first byte in the row, its shape and its dtype


class Encoder(nn.Module):
    def __init__(
        self,
        network: nn.Module,
        vector_size: int,
        images: Sequence[Image],
        normalize: bool = False,
        mask: tuple[int, int] | None = None,
        privileged: int = 0,
    ) -> None:
        """The columns of an action `mask` are passed on as they are, after the features.

        So are the `privileged` ones that follow the vector, which `features` does not count.
        """
        super().__init__()
        self.network = network
        self.vector_size = vector_size
        self.images = images
        self.mask = mask
        self.privileged = privileged
        self.normalizer = Normalizer(vector_size) if normalize and vector_size else nn.Identity()
        blank_images = []
        for _, shape, kind in images:
            blank_images.append(torch.zeros(2, *shape, dtype=getattr(torch, kind)))
        self.eval()
        with torch.no_grad():
            blank_features = self.encode(torch.zeros(2, vector_size), *blank_images)
        self.features: int = blank_features.shape[-1]
        self.train()

    def forward(self, rows: Tensor) -> Tensor:
        images = [_part(rows, *image) for image in self.images]
        if not self.privileged:
            return self.encode(self.vector(rows), *images)
        floats = _part(rows, 0, (self.vector_size + self.privileged,), "float32")
        vector, privileged = floats.split([self.vector_size, self.privileged], dim=-1)
        return torch.cat([self.encode(vector, *images), privileged], dim=-1)

    def encode(self, vector: Tensor, *images: Tensor) -> Tensor:
        features = self.network(self.normalizer(vector), *images)
        if not self.mask:
            return features
        start, end = self.mask
        return torch.cat([features, vector[:, start:end]], dim=-1)

    def vector(self, rows: Tensor) -> Tensor:
        return _part(rows, 0, (self.vector_size,), "float32") if self.images else rows

    def encoded(self, batch: Any) -> Any:
        with torch.no_grad():
            next_features = self(batch.next_observations)
        features = self(batch.observations)
        return batch._replace(observations=features, next_observations=next_features)

    def under(self, actor: nn.Module) -> nn.Module:
        return nn.Sequential(self, actor)


def _part(rows: Tensor, start: int, shape: tuple[int, ...], kind: str) -> Tensor:
    dtype = getattr(torch, kind)
    first = start // dtype.itemsize
    return rows.view(dtype)[:, first : first + math.prod(shape)].unflatten(1, shape)
