"""Merges the command line with --config or --resume, and refuses flags that conflict."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import RunError, UserError
from .config import read_config
from .flags import FLAGS, help_text, parse_command_line, shown, wants_help
from .settings import Settings

CONFLICTS = [("saved_model", "resume"), ("alpha", "target_entropy")]


def exit_status(command: Callable[[], int | None]) -> int:
    """Runs a command, and turns the failures that we foresee into a message and a status."""
    try:
        return command() or 0
    except (UserError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        return 130


def answer_early(argv: Sequence[str]) -> None:
    """Exits for -h and for bad flags, which need not wait seconds for torch to load."""
    if wants_help(argv):
        print(help_text(), end="")
        sys.exit(0)

    def check() -> None:
        settings_from(with_config(parse_command_line(argv)))

    if status := exit_status(check):
        sys.exit(status)


def with_config(given: dict[str, Any]) -> dict[str, Any]:
    if not given.get("config"):
        return given
    path = Path(given["config"]).expanduser()
    stored = read_config(path / "config.json" if path.is_dir() else path)
    # A name that was made from the old flags should be made again from the new ones.
    automatic = re.escape(Settings(**stored).default_info) + r"(_\d+)?"
    if re.fullmatch(automatic, stored.get("info") or ""):
        del stored["info"]
    return stored | given


def settings_from(given: dict[str, Any]) -> Settings:
    settings = Settings(**given)
    if settings.resume and not settings.saved_model:
        folder = find_run(settings.resume, settings.runs_dir)
        stored = Settings(**read_config(folder / "config.json"))
        settings = replace(replace(stored, **given), resume=str(folder))
        # The env is compared later, once an old id has been mapped to today's.
        refuse_changes(stored, replace(settings, env=stored.env))
    for first, second in CONFLICTS:
        if getattr(settings, first) is not None and getattr(settings, second) is not None:
            raise UserError(f"--{first} and --{second} conflict. Leave one of them out.")
    return settings


def find_run(name: str, runs_dir: str) -> Path:
    """A run is named by its folder, by a file in it, or by its name in the runs folder."""
    path = Path(name).expanduser()
    for folder in (path.parent if path.is_file() else path, Path(runs_dir).expanduser() / name):
        if (folder / "config.json").is_file():
            return folder
    raise UserError(f"{name} is not a run: it has no config.json. Give a folder in {runs_dir}/.")


def refuse_changes(stored: Settings, wanted: Settings) -> None:
    for name, flag in FLAGS.items():
        old, new = getattr(stored, name), getattr(wanted, name)
        if old != new and not flag.metadata["may_change"]:
            raise UserError(
                f"--{name} cannot change on resuming: it was {shown(old)}, not {shown(new)}. "
                "Leave it as it was, or start a new run from the same flags with --config RUN."
            )
