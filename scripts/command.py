"""The installed `sackit` command."""

import runpy


def main() -> None:
    """Runs run.py as a script, which lets it answer -h before it imports torch."""
    runpy.run_module("sackit.run", run_name="__main__", alter_sys=True)
