"""Makes one env, with errors that say what to do."""

import os
import sys
import traceback
from contextlib import nullcontext
from typing import Any

import gymnasium as gym

from ..errors import RunError, UserError, import_extra
from .names import quiet_c_output, resolve
from .task import Task

EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


def describe_error(error: BaseException) -> str:
    """An env's exception on one line, with the place that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def make_env(
    name: str, kwargs: dict[str, Any], render_mode: str | None = None
) -> tuple[gym.Env[Any, Any], Task]:
    name = resolve(name)
    entry_point = str(gym.spec(name.rpartition(":")[2]).entry_point)
    for package, extra in EXTRAS.items():
        if entry_point.startswith(package):
            try:
                import_extra(package, name, f'"gymnasium[{extra}]"')
            except gym.error.DependencyNotInstalled:
                message = f'{name} needs an extra. Run: pip install "gymnasium[{extra}]"'
                raise UserError(message) from None
    options = {"disable_env_checker": True} | kwargs
    if render_mode is not None:
        _check_rendering(name, entry_point, render_mode)
        options["render_mode"] = render_mode
    with quiet_c_output() if "bullet" in entry_point or "ale_py" in entry_point else nullcontext():
        try:
            env = gym.make(name, **options)
        except Exception as error:
            remedy = " Check --env_kwargs." if kwargs else ""
            raise UserError(f"Cannot make {name}: {describe_error(error)}.{remedy}") from None
        try:
            max_steps = env.spec.max_episode_steps if env.spec else None
            task = Task(name, env.observation_space, env.action_space, max_steps, kwargs)
            # A PyBullet env's first episode differs from later ones with the same seed.
            env.reset(seed=0)
        except UserError:
            env.close()
            raise
        except Exception as error:
            raise RunError(f"{name} failed at frame 0: {describe_error(error)}") from None
    return env, task


def _check_rendering(name: str, entry_point: str, render_mode: str) -> None:
    if entry_point.startswith(("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")):
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import_extra("pygame", f"Showing {name}", '"gymnasium[classic-control]"')
    screens = [os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")]
    headless = sys.platform == "linux" and not set(screens) - {None, "", "dummy"}
    if render_mode == "rgb_array" and headless:
        os.environ["SDL_VIDEODRIVER"] = "dummy"  # or pygame prints errors as it looks for a screen
    if render_mode == "human" and headless and entry_point.startswith(("gymnasium", "pybullet")):
        raise UserError(
            "--render_evals needs a display, and there is none. Leave it out, or record the "
            "policy with --saved_model RUN --video out.gif."
        )
