"""Defines failures that reach the user as a few lines of cause and remedy, with no traceback."""

import importlib
import os
import re
import shlex
import traceback
from pathlib import Path
from types import FrameType, ModuleType, TracebackType

HERE = Path(__file__).parent
PLUMBING = re.compile(
    r"<frozen |/importlib/|/gymnasium/(core|wrappers/common|envs/registration)\.py"
)
MOST_FRAMES = 20


def quoted(path: object) -> str:
    """Quotes a path for a command that the user may paste into this system's shell."""
    text = str(path)
    if os.name != "nt":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:/\\-]+", text) else f'"{text}"'


class UserError(Exception):
    """A flag or a file is bad, as found before the first step. The exit status is 2."""


class RunError(Exception):
    """Something failed during a run. The exit status is 1."""


class EnvError(RunError):
    """An env raised, died, or returned something unusable. The runner adds name and frame."""


class Diverged(RunError):
    """The learner's numbers became non-finite. The runner adds the env's name and the frame."""


class ContactLost(RunError):
    """Another machine went away. The run itself is sound, so it is worth a checkpoint."""


class FolderLost(RunError):
    """The run's folder is gone, so it is saved in a new one."""


def import_extra(module: str, purpose: str, packages: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs an extra ({error}). Run: pip install {packages}"
        ) from None


def own_frames(place: TracebackType | FrameType | None) -> str:
    """Returns the user's part of a traceback or a stack, with a line break before each line."""
    if isinstance(place, FrameType):
        frames = list(traceback.extract_stack(place))
        ours = [index for index, frame in enumerate(frames) if HERE in Path(frame.filename).parents]
        frames = frames[max(ours, default=0) :]
    else:
        frames = list(traceback.extract_tb(place))
    own = []
    for frame in frames:
        path = Path(frame.filename)
        if HERE not in path.parents and not PLUMBING.search(path.as_posix()):
            own.append(frame)
    lines = "".join(traceback.format_list(own[-MOST_FRAMES:])).splitlines()
    return "".join(f"\n{line}" for line in lines if line.strip(" ^~"))


def told(error: BaseException) -> str:
    """Describes an exception from the user's code: its name and text, its frames and its cause."""
    text = f"{type(error).__name__}: {error}{own_frames(error.__traceback__)}"
    return f"{text}\n  caused by {told(error.__cause__)}" if error.__cause__ else text


def headline(error: object, ending: str) -> str:
    """Returns the message with `ending` added to its first line, ahead of any traceback."""
    first, line_break, rest = str(error).partition("\n")
    return f"{first}{ending}{line_break}{rest}"
