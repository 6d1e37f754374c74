"""Films an env without a display, to a .gif or an .mp4."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..envs.simulator import on_host
from ..errors import RunError, UserError, import_extra, told
from ..records.atomic import replacing

MOST_FPS = 30  # steps of a faster env are skipped, so that the film plays in real time


class Gif:
    def __init__(self, path: Path, fps: float) -> None:
        self.pillow = import_extra("PIL.Image", "A .gif", "pillow")
        self.path = path
        self.fps = fps
        self.images: list[Any] = []

    def add(self, picture: np.ndarray) -> None:
        self.images.append(self.pillow.fromarray(picture).quantize())  # a byte per pixel

    def close(self) -> None:
        if self.images:
            first, *rest = self.images
            first.save(
                self.path, save_all=True, append_images=rest, duration=1e3 / self.fps, loop=0
            )


class Mp4:
    def __init__(self, path: Path, fps: float) -> None:
        self.ffmpeg = import_extra("imageio_ffmpeg", "An .mp4", "imageio-ffmpeg")
        self.path = path
        self.fps = fps
        self.writer: Any = None

    def add(self, picture: np.ndarray) -> None:
        if self.writer is None:
            size = picture.shape[1::-1]
            self.writer = self.ffmpeg.write_frames(
                self.path, size, fps=self.fps, macro_block_size=2
            )
            self.writer.send(None)
        self.writer.send(picture)

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()


def draw(env: Any) -> np.ndarray:
    """Returns the env's rendering as RGB bytes. A batched simulator shows its first env."""
    try:
        picture = np.asarray(on_host(env.render()))
    except Exception as error:
        raise RunError(f"The env cannot draw itself: {told(error)}") from error
    if picture.ndim == 4:
        picture = picture[0]
    if picture.ndim != 3 or picture.shape[2] < 3:
        raise UserError(
            'The env draws no picture. With render_mode="rgb_array", its render() must return an '
            "array of [height, width, 3]."
        )
    return np.ascontiguousarray(picture[..., :3], np.uint8)


@contextmanager
def filming(env: Any, path: Path) -> Iterator[Callable[[], None]]:
    """Yields a function to call before each step. The file is written unless the block raises."""
    fps = getattr(env, "metadata", {}).get("render_fps") or MOST_FPS
    stride = math.ceil(fps / MOST_FPS)
    steps = 0

    def film() -> None:
        nonlocal steps
        if steps % stride == 0:
            encoder.add(draw(env))
        steps += 1

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, f"film{path.suffix.lower()}")
        encoder_class = Gif if scratch.suffix == ".gif" else Mp4
        encoder = encoder_class(scratch, fps / stride)
        try:
            yield film
        finally:
            encoder.close()
        with replacing(path) as file:
            file.write(scratch.read_bytes())
