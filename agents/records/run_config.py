"""A run's config.json: its flags, and the machine and library versions that it ran with."""

import json
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from ..config.formats import stamp
from ..config.settings import Settings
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
    write_text(path, json.dumps(config, indent=2) + "\n")
