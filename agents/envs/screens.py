"""Sets up rendering, even without a display, and observes it or Atari's preprocessed screen."""

import ctypes.util
import os
import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import UserError, import_extra
from .batched_ids import ENVPOOL
from .layout import ROLES


def prepare_rendering(name: str, entry_point: str, render_mode: str) -> None:
    if entry_point.startswith(("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")):
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import_extra("pygame", f"Showing {name}", '"gymnasium[classic-control]"')
    if name.startswith(ENVPOOL) and sys.platform == "linux":
        # Load EGL before EnvPool is imported, or its MuJoCo uses a copy that ends the process.
        try:
            ctypes.CDLL("libEGL.so", ctypes.RTLD_GLOBAL)
        except OSError:
            raise UserError(
                "EnvPool draws with EGL. Install it (on Debian and Ubuntu: apt install libegl-dev)."
            ) from None
    if not is_headless():
        return
    if render_mode == "human" and entry_point.startswith(("gymnasium", "pybullet")):
        raise UserError(
            "--render_evals needs a display, and there is none. Leave it out, or record the "
            "policy with --saved_model RUN --video out.gif."
        )
    if render_mode == "rgb_array":
        os.environ["SDL_VIDEODRIVER"] = "dummy"  # or pygame prints errors as it looks for a screen
        if entry_point.startswith("gymnasium.envs.mujoco") and "MUJOCO_GL" not in os.environ:
            raise UserError(
                f"Without a display, {name} needs a library to draw with. Install OSMesa (on "
                "Debian and Ubuntu: apt install libosmesa6), or with a GPU set MUJOCO_GL=egl."
            )


def choose_opengl() -> None:
    """Sets MUJOCO_GL to OSMesa if it is unset, there is no display, and OSMesa is installed.

    MuJoCo reads the variable as it is imported, and an env's module may import it.
    """
    if is_headless() and "MUJOCO_GL" not in os.environ and ctypes.util.find_library("OSMesa"):
        os.environ["MUJOCO_GL"] = "osmesa"


def is_headless() -> bool:
    screens = [os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")]
    has_screen = any(screen not in (None, "", "dummy") for screen in screens)
    return sys.platform == "linux" and not has_screen


ATARI_SKIP = 4
ATARI_STACK = 4


def preprocessed(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Applies the standard Atari preprocessing (arXiv 1709.06009).

    The screen is 84x84, grey, and the maximum of two frames. Episodes start with up to 30 no-ops.
    """
    import_extra("cv2", "Atari's screen", "opencv-python-headless")
    skips_itself = getattr(env.unwrapped, "_frameskip", 1) != 1
    return gym.wrappers.AtariPreprocessing(env, frame_skip=1 if skips_itself else ATARI_SKIP)


class Pixels(gym.ObservationWrapper[Any, Any, Any]):
    """Observes `render()`, as `[side, side, 3]` bytes. Goals and a mask stay, beside `pixels`."""

    def __init__(self, env: gym.Env[Any, Any], side: int) -> None:
        super().__init__(env)
        self.pillow = import_extra("PIL.Image", "--pixels", "pillow")
        self.side = side
        space = env.observation_space
        screen = spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.kept = {}
        if isinstance(space, spaces.Dict):
            self.kept = {key: part for key, part in space.items() if (key,) in ROLES}
        if self.kept:
            self.observation_space = spaces.Dict(self.kept | {"pixels": screen})
        else:
            self.observation_space = screen

    def observation(self, observation: Any) -> Any:
        picture = np.asarray(self.env.render())
        if picture.ndim != 3 or picture.shape[2] < 3:
            raise ValueError(
                'it draws no picture for --pixels: with render_mode="rgb_array", render() must '
                "return an array of [height, width, 3]"
            )
        image = self.pillow.fromarray(np.ascontiguousarray(picture[..., :3], np.uint8))
        screen = np.asarray(image.resize((self.side, self.side), self.pillow.BOX, reducing_gap=1))
        if not self.kept:
            return screen
        return {key: observation[key] for key in self.kept} | {"pixels": screen}
