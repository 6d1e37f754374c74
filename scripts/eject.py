"""Writes one variant as a standalone script, from this project's own source.

    python scripts/eject.py my_sac.py -env Pendulum-v1 -per 1 -ere 1

After the file's name come any of run.py's flags. The script trains in one process on plain
autograd, and follows `run.py --tuned 0` with the same flags.
"""

import importlib
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from scripts.project import (
        UserError,
        atomic,
        command,
        describe,
        flags,
        load_run,
        recipe_of,
        request,
        say,
        secrets,
        values,
    )
else:
    from .project import (
        UserError,
        atomic,
        command,
        describe,
        flags,
        load_run,
        recipe_of,
        request,
        say,
        secrets,
        values,
    )


def eject(argv: list[str]) -> None:
    parser = flags.ScriptParser("eject.py OUT.py [run.py's flags]", __doc__)
    parser.add("out", parse=values.file_ending(".py"), metavar="OUT.py", help="a new file")
    args, rest = parser.split(argv)
    out = Path(args.out).expanduser()
    atomic.refuse_to_overwrite(out)
    settings = request.resolve(flags.parse_command_line(rest)).settings
    if secrets.without_secrets(settings.flags()) != settings.flags():
        raise UserError(
            "An ejected script would hold a password or token of yours. Let your code read it from "
            "an environment variable."
        )
    task = describe(recipe_of(settings))
    if task.batched:
        raise UserError(
            f"{task.name} is batched, and an ejected script steps single envs. Name one."
        )
    if len(settings.modules) > 1:
        raise UserError("Eject copies one file of parts. Join them into one.")
    settings = load_run().with_preset(settings, task)  # only now, since it loads torch
    ejecting = importlib.import_module(f"{__package__ or 'scripts'}.ejecting.script")
    text = ejecting.script(replace(settings, env=task.name), task)
    atomic.write_text(out, text)
    say(f"Wrote {out}, {len(text.splitlines())} lines. Run it with python.")


def main() -> int:
    return command.exit_status(partial(eject, sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
