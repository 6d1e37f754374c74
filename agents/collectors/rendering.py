"""Prepares an env's drawing, also on a machine without a display."""

import ctypes.util
import os
import sys

from ..errors import UserError, import_extra


def prepare_rendering(name: str, entry_point: str, render_mode: str) -> None:
    if entry_point.startswith(("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")):
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import_extra("pygame", f"Showing {name}", '"gymnasium[classic-control]"')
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
    """MuJoCo reads this as it is imported, which an env's module may do."""
    if is_headless() and "MUJOCO_GL" not in os.environ and ctypes.util.find_library("OSMesa"):
        os.environ["MUJOCO_GL"] = "osmesa"


def is_headless() -> bool:
    screens = [os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")]
    return sys.platform == "linux" and not set(screens) - {None, "", "dummy"}
