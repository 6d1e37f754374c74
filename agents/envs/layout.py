"""Lays out the parts of an observation in one flat array, its row, from the env to the networks.

Without images the row is float32: every part flattened, in the space's order. With images it is
bytes: those of that float32 vector, and then each image, so that a pixel stays one byte.
Privileged parts, which only the critics see, come last in the vector. A part that has an origin is
stored as its distance from that origin.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

Keys = tuple[str | int, ...]  # the keys that lead to a part of a nested space
Role = Literal["vector", "image", "goal", "mask", "privileged"]
ROLES: dict[Keys, Role] = {
    ("achieved_goal",): "goal",
    ("desired_goal",): "goal",
    ("action_mask",): "mask",
}


class Part(NamedTuple):
    path: Keys
    space: spaces.Space[Any]
    role: Role
    shape: tuple[int, ...]  # as it is stored: flat, unless it is an image
    dtype: str
    start: int  # its first column in the vector, or for an image its first byte in the row

    @property
    def name(self) -> str:
        return dotted(self.path) or "observation"

    @property
    def columns(self) -> slice:
        itemsize = np.dtype(self.dtype).itemsize if self.role == "image" else 1
        return slice(self.start, self.start + math.prod(self.shape) * itemsize)

    @property
    def channels_last(self) -> bool:
        """Returns whether an image has its channels last.

        Axes before its height and width count as channels too.
        """
        if len(self.shape) <= 2:
            return False
        first, middle, last = self.shape[-3:]
        return first == middle or (middle != last and last < first)

    @property
    def scale(self) -> float:
        """Returns the factor that scales an image to at most 1, if its space has usable bounds."""
        bounds = [getattr(self.space, name, 1) for name in ("low", "high")]
        largest = max(float(np.abs(np.float64(bound)).max()) for bound in bounds)
        return 1 / largest if 0 < largest < 1e6 else 1.0

    def take(self, raw: Any) -> Any:
        return take(raw, self.path)


class Layout:
    def __init__(self, space: spaces.Space[Any], shaping: dict[str, Any] | None = None) -> None:
        self.space = space
        shaping = shaping or {}
        privileged = [path for path, _ in leaves(space) if is_privileged(path, shaping)]
        images = []
        for path, leaf in leaves(space):
            is_mask = path == ("action_mask",) and "masks" in shaping
            if is_image(leaf, shaping) and not is_mask and path not in privileged:
                images.append(path)
        self.vectors: list[Part] = []
        self.images: list[Part] = []
        end = 0
        scales = [np.zeros(0, np.float32)]
        for path, leaf in sorted(leaves(space), key=lambda pair: pair[0] in privileged):
            if path not in images:
                size = spaces.flatdim(leaf)
                role: Role = "privileged" if path in privileged else ROLES.get(path[:1], "vector")
                self.vectors.append(Part(path, leaf, role, (size,), "float32", end))
                scales.append(np.full(size, 1 / 255 if holds_bytes(leaf) else 1, np.float32))
                end += size
        self.scale = np.concatenate(scales)  # bytes, such as Atari's RAM, are brought into [0, 1]
        self.origin = _origin_of(self.vectors, shaping.get("origin", {}))
        self.vector_size = end
        end = 4 * end
        self.cuts = [end]  # the bytes at which the vector and each frame end
        for path, leaf in leaves(space):
            if path in images:
                shape = tuple(leaf.shape or ())
                small = leaf.dtype in (np.uint8, np.bool_)
                part = Part(path, leaf, "image", shape, "uint8" if small else "float32", end)
                self.images.append(part)
                frames = frames_in(shape)
                stop = part.columns.stop
                self.cuts += np.linspace(end, stop, frames + 1, dtype=int)[1:].tolist()
                end = stop + -stop % 4  # rounds up to a multiple of 4, so that float32 is aligned
                self.cuts[-1] = end
        self.parts = self.images + self.vectors
        self.size = end if self.images else self.vector_size

    def row(self, raw: Any, *envs: int) -> np.ndarray:
        """Returns the observation as a row, or as a row for each env if `envs` is given.

        The result is always a new array, since envs may reuse theirs.
        """
        if not self.images:
            return self.vector(raw, *envs)
        row = np.zeros((*envs, self.size), np.uint8)
        row[..., : self.cuts[0]] = self.vector(raw, *envs).view(np.uint8)
        for part in self.images:
            image = np.asarray(part.take(raw))
            shape = (*envs, *part.shape)
            if image.shape != shape:
                raise ValueError(f"{part.name} has shape {image.shape}, and its space {shape}")
            if image.dtype.kind == "f" and not np.isfinite(image).all():
                raise ValueError(f"a pixel of {part.name} is not finite")
            row[..., part.columns].view(part.dtype)[...] = image.reshape(*envs, -1)
        return row

    def vector(self, raw: Any, *envs: int) -> np.ndarray:
        if not self.vectors:
            return np.zeros((*envs, 0), np.float32)
        if not isinstance(self.space, spaces.Box):
            raw = np.concatenate([flattened(p, raw, *envs) for p in self.vectors], -1)
        flat = np.asarray(raw, np.float32 if self.origin is None else float).reshape(*envs, -1)
        if flat.shape[-1] != self.vector_size:
            raise ValueError(
                f"the observation has {flat.shape[-1]} numbers, and its space {self.vector_size}"
            )
        if self.origin is not None:
            flat = (flat - self.origin).astype(np.float32)
        return flat * self.scale

    def raw(self, row: np.ndarray) -> Any:
        """Returns the observation in a row as the env gave it, up to rounding error."""
        vector = self.floats(row) / self.scale + (0 if self.origin is None else self.origin)
        members: dict[Keys, Any] = {}
        for part in self.vectors:
            is_whole = np.dtype(part.space.dtype).kind != "f"
            numbers = vector[part.columns].round() if is_whole else vector[part.columns]
            members[part.path] = spaces.unflatten(part.space, numbers)
        for part in self.images:
            pixels = row[part.columns].view(part.dtype).reshape(part.shape)
            members[part.path] = pixels.astype(part.space.dtype)
        return _nested(self.space, members)

    def span(self, key: str) -> tuple[int, int]:
        """Returns the start and the end of the vector's columns that hold this key of a Dict."""
        parts = [part for part in self.vectors if part.path[:1] == (key,)]
        return parts[0].start, parts[-1].columns.stop

    def floats(self, row: np.ndarray) -> np.ndarray:
        """Returns the float32 vector in a row, or in each of a batch of rows."""
        return row[..., : self.cuts[0]].view(np.float32) if self.images else row


def _nested(space: spaces.Space[Any], members: dict[Keys, Any], path: Keys = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nested(part, members, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(part, members, (*path, key)) for key, part in enumerate(space))
    return members[path]


def _origin_of(parts: list[Part], by_name: dict[str, list[float]]) -> np.ndarray | None:
    if not any(part.name in by_name for part in parts):
        return None
    return np.concatenate([by_name.get(part.name, np.zeros(part.shape)) for part in parts])


def leaves(space: spaces.Space[Any], path: Keys = ()) -> Iterator[tuple[Keys, spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in children:
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def dotted(path: Keys) -> str:
    return ".".join(map(str, path))


def is_privileged(path: Keys, shaping: dict[str, Any]) -> bool:
    """Returns whether the shaping names this part, or one that contains it, as privileged.

    A key inside another is named as in `outer.inner`.
    """
    if "privileged" not in shaping:
        return False
    named = shaping["privileged"].split(",")
    return any(dotted(path[: length + 1]) in named for length in range(len(path)))


def take(raw: Any, path: Keys) -> Any:
    for key in path:
        raw = raw[key]
    return raw


def flattened(part: Part, raw: Any, *envs: int) -> np.ndarray:
    """Flattens one part as `spaces.flatten` does, for each of `envs` if they are given."""
    space: Any = part.space
    # Keep float64 precision for now, since an origin may still be subtracted.
    dtype = float if space.dtype == np.float32 else space.dtype
    values = np.asarray(part.take(raw), dtype).reshape(*envs, -1)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return values
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    chosen = values - np.ravel(space.start)
    if ((chosen < 0) | (chosen >= sizes)).any():
        raise ValueError(f"{part.name} is {values}, which is not in {space}")
    one_hot = np.zeros((*envs, sizes.sum()), space.dtype)
    np.put_along_axis(one_hot, chosen + (sizes.cumsum() - sizes).astype(int), 1, -1)
    return one_hot


def holds_bytes(space: spaces.Space[Any]) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and bool((space.high == 255).all())
    )


def is_image(space: spaces.Space[Any], shaping: dict[str, Any]) -> bool:
    """Returns whether the space holds an image, judging by the shape of one frame.

    `shaping["images"]`, if it is there, is "all", "bounded" or "none".
    """
    asked = shaping.get("images")
    if not isinstance(space, spaces.Box | spaces.MultiBinary) or asked == "none":
        return False
    shape = space.shape[1:] if "frame_stack" in shaping else space.shape
    if asked == "bounded" and is_table(space, shape):
        return False
    if asked and len(shape) == 3 and min(shape[1], max(shape[::2])) >= 7:
        return True  # a grid of cells, such as MinAtar's
    if not isinstance(space, spaces.Box):
        return False
    shortest_side = 8 if holds_bytes(space) else 32
    sides = [size for size in shape if size >= shortest_side]
    return len(sides) >= 2 and (holds_bytes(space) or len(shape) > 2)


def is_table(space: spaces.Space[Any], shape: tuple[int, ...]) -> bool:
    """Returns whether the space holds numbers in mixed units, which its bounds cannot scale alike.

    A depth image may have no bounds either, but is not a table. It is recognised by its large
    planes, which are square or have a single channel.
    """
    if not isinstance(space, spaces.Box) or space.dtype in (np.uint8, np.bool_):
        return False
    sides = [size for size in shape if size >= 32]
    if len(sides) == 2 and (sides[0] == sides[1] or math.prod(shape) == math.prod(sides)):
        return False
    reach = np.maximum(np.abs(space.low.astype(float)), np.abs(space.high.astype(float)))
    return bool(reach.max() > min(255, 100 * reach.min()))


def with_images(shaping: dict[str, Any], space: spaces.Space[Any], images: str) -> dict[str, Any]:
    """Returns the shaping, with the choice of `images` added only if that changes a part."""
    asked = shaping | {"images": images}
    changes = any(is_image(part, asked) != is_image(part, shaping) for _, part in leaves(space))
    return asked if changes else shaping


def new_bytes(image: Part, stack: int) -> int:
    """Returns the fewest bytes of this image that replay keeps for each step.

    Leading planes may be an env's own frame stack, in which only the last frame is new.
    """
    size = image.columns.stop - image.start
    shape = image.shape
    if stack > 1 or len(shape) > 3:
        return size // shape[0]
    planes = frames_in(shape)
    planes_per_frame = 3 if planes % 3 == 0 else 1
    return size // planes * planes_per_frame


def frames_in(shape: tuple[int, ...]) -> int:
    """Returns the length of a leading axis of frames or channels that replay can share, or 1."""
    has_leading_axis = len(shape) > 3 or (len(shape) == 3 and shape[0] < shape[2])
    return shape[0] if has_leading_axis else 1
