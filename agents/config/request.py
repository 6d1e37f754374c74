"""Merges the command line with --config or --resume, and refuses flags that conflict."""

import logging
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import RunError, UserError
from ..log import hushed, logger, say, showing
from .files import read_config
from .flags import FLAGS, help_text, parse_command_line, shown, wants_help
from .presets import check_needs, recipe_for
from .settings import Settings
from .values import with_tuples

ENDLESS = 10**15  # frames


def exit_status(command: Callable[[], int | None]) -> int:
    """Runs a command, and turns the failures that we foresee into a message and a status."""
    arguments, sys.argv = sys.argv, sys.argv[:1]  # an env's module may parse them as its own
    try:
        with hushed(False):
            return command() or 0
    except (UserError, RunError) as error:
        with hushed(False):
            logger.error(error)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        return 130
    finally:
        sys.argv = arguments


def answer_early(argv: Sequence[str]) -> None:
    """Exits for -h and for bad flags, which need not wait seconds for torch to load."""
    if wants_help(argv):
        print(help_text(), end="")
        sys.exit(0)

    def check() -> None:
        from .capacity import check_capacity  # with psutil, which an env server can do without

        given = with_config(parse_command_line(argv))
        if not given.get("init_from"):  # whose run may supply what another flag needs
            settings = settings_from(given)
            if not settings.saved_model:
                check_capacity(settings)

    with showing(logging.ERROR):  # the run itself will say the rest
        status = exit_status(check)
    if status:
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
    return stored | {"patched": None} | given


def settings_from(given: dict[str, Any]) -> Settings:
    if given.get("episodes"):
        given = {"frames": ENDLESS} | given
    settings = Settings(**given, settled=True)
    if settings.remote and "env" not in given:
        settings = replace(settings, env="")  # whatever the servers serve
    if settings.resume and not settings.saved_model:
        folder = find_run(settings.resume, settings.runs_dir)
        stored = Settings(**read_config(folder / "config.json"))
        settings = replace(replace(stored, **given), resume=str(folder), settled=True)
        # The env is compared later, once an old id has been mapped to today's.
        refuse_changes(stored, replace(settings, env=stored.env))
    refuse_conflicts(settings)
    return settings


def announce_import(settings: Settings, typed: dict[str, Any]) -> None:
    """A stored `module:Id`, wrapper or `--parts` runs that module's code, so say so first."""
    wrappers = [name for w in settings.wrappers for name in (w if isinstance(w, dict) else [w])]
    names = [
        ("env", settings.env.removeprefix("vector:")),
        *(("wrappers", name) for name in wrappers),
    ]
    modules = [] if settings.remote else [(flag, name.rpartition(":")[0]) for flag, name in names]
    source = settings.saved_model or settings.config or settings.resume or settings.init_from
    for name, module in dict.fromkeys([*modules, *(("parts", m) for m in settings.modules)]):
        if module and name not in typed:
            say(f"Importing the module {module}, as {source} asks.")


def refuse_conflicts(settings: Settings) -> None:
    used = set(settings.changed())
    for name in settings.changed():
        for other in used.intersection(FLAGS[name].conflicts):
            raise UserError(f"--{name} and --{other} conflict. Leave one of them out.")
    check_needs(settings, to_come=recipe_for(settings, 1, 1) if settings.preset else ())
    for mode in used & {"hogwild", "actors", "remote"}:
        if settings.vector == "process":
            raise UserError(f"--vector process conflicts with --{mode}, which places envs itself.")
    if not settings.eval_runs and (needy := used & {"stop_at", "render_evals", "video", "record"}):
        raise UserError(f"--{min(needy)} needs evaluations. Give -eval_runs 1 or more.")
    if (settings.truncate or 0) >= settings.quantiles:
        raise UserError(f"--truncate would drop all {settings.quantiles} quantiles. Lower it.")
    if settings.recurrent and "memory" in settings.info_columns:
        raise UserError("--recurrent keeps its state as the info 'memory'. Rename the env's key.")
    if settings.hogwild and settings.threads not in ("auto", 1):
        raise UserError("--threads conflicts with --hogwild, whose workers have one thread each.")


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
        leaves_mode = name in ("actors", "demos") and bool(old) != bool(new)
        differs = with_tuples(old, list) != with_tuples(new, list)
        if differs and (leaves_mode or not flag.may_change):
            raise UserError(
                f"--{name} cannot change on resuming: it was {shown(old)}, not {shown(new)}. "
                "Leave it as it was, or start a new run from its weights with --init_from RUN, or "
                "from its flags with --config RUN."
            )
