"""Observing a screen: an env's own rendering, or Atari's with its standard preprocessing."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import import_extra
from .layout import ROLES

ATARI_SKIP, ATARI_STACK = 4, 4


def preprocessed(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """84x84 grey, the larger of two frames, and up to 30 no-ops at the start (arXiv 1709.06009)."""
    import_extra("cv2", "Atari's screen", "opencv-python-headless")
    skips_itself = getattr(env.unwrapped, "_frameskip", 1) != 1
    return gym.wrappers.AtariPreprocessing(env, frame_skip=1 if skips_itself else ATARI_SKIP)


class Pixels(gym.ObservationWrapper[Any, Any, Any]):
    """Observes `render()`, as `[side, side, 3]` bytes. Goals and a mask stay, beside `pixels`."""

    def __init__(self, env: gym.Env[Any, Any], side: int) -> None:
        super().__init__(env)
        self.pillow, self.side = import_extra("PIL.Image", "--pixels", "pillow"), side
        space, screen = env.observation_space, spaces.Box(0, 255, (side, side, 3), np.uint8)
        parts = space.items() if isinstance(space, spaces.Dict) else []
        self.kept = {key: part for key, part in parts if (key,) in ROLES}
        self.observation_space = (
            spaces.Dict(self.kept | {"pixels": screen}) if self.kept else screen
        )

    def observation(self, observation: Any) -> Any:
        picture = np.asarray(self.env.render())
        if picture.ndim != 3 or picture.shape[2] < 3:
            raise ValueError(
                'it draws no picture for --pixels: with render_mode="rgb_array", render() must '
                "return an array of [height, width, 3]"
            )
        image = self.pillow.fromarray(np.ascontiguousarray(picture[..., :3], np.uint8))
        screen = np.asarray(image.resize((self.side, self.side), self.pillow.BOX, reducing_gap=1))
        return (
            {key: observation[key] for key in self.kept} | {"pixels": screen}
            if self.kept
            else screen
        )
