"""Writes one variant as a standalone script, from this project's own source.

    python scripts/eject.py my_sac.py -env Pendulum-v1 -per 1 -ere 1

After the file's name come any of run.py's flags. The script trains in one process on plain
autograd, and follows `run.py --tuned 0` with the same flags.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from scripts.ejecting.script import script
    from scripts.project import UserError, atomic, flags, make_env, request, values, with_preset
else:
    from .ejecting.script import script
    from .project import UserError, atomic, flags, make_env, request, values, with_preset

NOT_EJECTED = ("episodes", "render_evals", "resume", "saved_model", "hogwild", "actors", "remote")


def eject(argv: list[str]) -> None:
    parser = flags.ScriptParser("eject.py OUT.py [run.py's flags]", __doc__)
    parser.add("out", parse=values.file_ending(".py"), metavar="OUT.py", help="a new file")
    args, rest = parser.split(argv)
    typed = flags.parse_command_line(rest)
    given = request.with_config(typed)
    for name in NOT_EJECTED:
        if given.get(name):
            raise UserError(f"An ejected script has no --{name}. Leave the flag out.")
    settings, out = request.settings_from(given), Path(args.out).expanduser()
    atomic.refuse_to_overwrite(out)
    request.announce_import(settings, typed)
    env, task = make_env(settings.env, settings.env_kwargs)
    env.close()
    settings = with_preset(settings, given, task.observation_size, task.action_size)
    text = script(replace(settings, env=task.name), task)
    atomic.write_text(out, text)
    print(f"Wrote {out}, {len(text.splitlines())} lines. Run it with python.")


def main() -> int:
    return request.exit_status(lambda: eject(sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
