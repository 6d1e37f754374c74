"""A run's config.json: its flags, and the machine and library versions that it ran with."""

import json
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from ..config.formats import stamp
from ..config.settings import Settings
from ..config.text import LARGEST_JSON
from ..errors import UserError
from .atomic import write_text


def stored_flags(settings: Settings) -> dict[str, Any]:
    """What describes the run, as opposed to the command that started it this time."""
    return settings.flags() | {"resume": None, "config": None}


def write_config(path: Path, settings: Settings, machine: dict[str, Any]) -> None:
    versions = {"python": sys.version.split()[0]}
    for package in ("sackit", "torch", "numpy", "gymnasium", "pybullet"):
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    config = stamp("config") | stored_flags(settings) | {"machine": machine, "versions": versions}
    if len(text := json.dumps(config, indent=2) + "\n") > LARGEST_JSON:
        raise UserError("The flags are too large to store. Let the env read its data from a file.")
    write_text(path, text)
