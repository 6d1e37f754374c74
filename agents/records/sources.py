"""Tracks the user's own files that a run depends on: its parts, its env and its wrappers.

A run keeps a digest of each in config.json, and a copy for reading, which nothing ever imports.
"""

import hashlib
import sys
import sysconfig
from pathlib import Path

from gymnasium import registry

from ..config.settings import Settings
from ..config.text import read_data
from ..errors import UserError
from ..log import warn
from .atomic import write_text

Digests = dict[str, str]  # by the module's name
INSTALLED = {"site-packages", "dist-packages"}


def own_sources(settings: Settings) -> dict[str, str]:
    """Returns the text of each of the user's modules, by name. They must be imported already."""
    *prefixes, name = settings.env.split(":")
    maker = settings.factory or getattr(registry.get(name), "entry_point", None)
    names = [Path(module).stem if "/" in module else module for module in settings.modules]
    names += [*prefixes, maker if isinstance(maker, str) else getattr(maker, "__module__", "")]
    library = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
    sources = {}
    for reference in names + settings.wrapper_names:
        name = str(reference).partition(":")[0]
        path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        is_own = not INSTALLED & {*path.parts} and not str(path).startswith(library)
        if is_own and path.suffix == ".py" and path.is_file():
            sources[name] = path.read_text("utf-8", "replace")
    return sources


def digests_of(sources: dict[str, str]) -> Digests:
    return {name: hashlib.sha256(text.encode()).hexdigest()[:8] for name, text in sources.items()}


def stored_digests(folder: Path) -> Digests:
    """Returns the digests in a run's config.json.

    A file that changed before the run was resumed has several, with + between them.
    """
    try:
        digests = read_data(folder / "config.json")["sources"]
        return {str(name): str(digest) for name, digest in digests.items()}
    except (UserError, LookupError, TypeError, AttributeError):
        # There is no config yet, or it has no digests.
        return {}


def changed(stored: Digests, now: Digests) -> list[str]:
    return [name for name in now if stored.get(name, now[name]) != now[name]]


def keep_sources(folder: Path, settings: Settings) -> Digests:
    sources = own_sources(settings)
    stored = stored_digests(folder)
    for name, digest in digests_of(sources).items():
        write_text(folder / f"source.{name}.{digest}.txt", sources[name])
        if not stored.setdefault(name, digest).endswith(digest):
            warn(f"{name} has changed since this run was saved. {folder} has both versions.")
            stored[name] += f"+{digest}"
    return stored
