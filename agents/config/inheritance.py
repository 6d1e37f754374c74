"""Decides which of a stored run's flags a new command inherits. What is typed now always wins.

A stored run lists the flags that its user gave as `given`, and the values that sackit chose for
it as `automatic`.
"""

import inspect
import re
from collections.abc import Collection
from typing import Any

from ..log import say
from .flags import shown
from .presets import SIZED_BY, clashing
from .secrets import without_secrets
from .settings import FLAGS, FROM_PYTHON, Settings

Flags = dict[str, Any]

# These flags suit only the env that they were given with.
OF_THE_ENV = (
    "env", "env_kwargs", "worker", "demos", "env_timeout", "eval_max_steps", "log_info",
    "autoreset",
)  # fmt: skip
# These flags shape the learning, but neither a policy nor a run that starts from its weights.
OF_ONE_RUN = ("init_from", "initial_alpha", "worker", "hogwild")


def users_flags(stored: Flags) -> Flags:
    """Returns the flags that the user chose, which include any edited in the file since."""
    if stored.get("automatic") is None:  # somebody typed the whole file
        return dict(stored)
    given = (stored.get("given") or "").split(",")
    chosen = {}
    for name, value in stored.items():
        if FLAGS[name].hidden:
            continue
        is_edited = value != stored["automatic"].get(name, FLAGS[name].default)
        if name in given or is_edited:
            chosen[name] = value
    return chosen


def merged(stored: Flags, typed: Flags) -> Flags:
    """Returns `stored` updated with `typed`. Dicts such as --env_kwargs merge at every depth."""
    both = stored | typed
    for name in stored.keys() & typed.keys():
        if isinstance(stored[name], dict) and isinstance(typed[name], dict):
            both[name] = merged(stored[name], typed[name])
    return both


def is_same_env(stored: Flags, typed: Flags) -> bool:
    """Returns whether the command uses the stored run's env, in any version.

    An env from Python counts as the stored one if its factory accepts the stored arguments.
    """
    if "env" not in typed or "env" not in stored:
        return True
    if typed.get("factory") is None:
        return _without_version(typed["env"]) == _without_version(stored["env"])
    try:
        inspect.signature(typed["factory"]).bind_partial(**stored.get("env_kwargs", {}))
    except TypeError:
        return False
    return stored["env"].endswith(FROM_PYTHON)


def _without_version(env: str) -> str:
    return re.sub(r"-v\d+$", "", env)


def _for_the_env(stored: Flags, typed: Flags, dropped: Collection[str]) -> Flags:
    """Returns `stored` as it is for the same env, and without the `dropped` flags for another."""
    if is_same_env(stored, typed):
        return stored
    if stored.get("env_kwargs"):
        kwargs = shown(without_secrets(stored["env_kwargs"]))
        say(f"Leaving out --env_kwargs {kwargs}, which were for {stored['env']}.")
    return {name: value for name, value in stored.items() if name not in dropped}


def _outlasts_its_run(name: str) -> bool:
    return FLAGS[name].is_of_the_algorithm and name not in OF_ONE_RUN


def for_repeating(stored: Flags, typed: Flags) -> Flags:
    """Returns the flags for --config.

    The run's preset keeps its values, unless a flag that it was sized for has changed.
    """
    kept = users_flags(stored)
    # A name that was made from the old flags should be made again from the new ones.
    automatic_name = re.escape(Settings(**stored).default_info) + r"(_\d+)?"
    if re.fullmatch(automatic_name, kept.get("info") or ""):
        del kept["info"]
    if stored.get("automatic") is None:
        return merged(kept, typed)
    flags = merged(_for_the_env(kept, typed, ["env_kwargs", "autoreset"]), typed)
    then = Settings(**stored)
    is_same_size = all(flags[name] == getattr(then, name) for name in SIZED_BY if name in typed)
    if is_same_size and not _takes_batch_norm_away(stored, typed):
        flags["automatic"] = stored["automatic"]
    return flags


def _takes_batch_norm_away(stored: Flags, typed: Flags) -> bool:
    """A preset has other critics without it, which it must then choose anew."""
    is_ruled_out = typed.get("batch_norm") is False or clashing(Settings(**typed), ["batch_norm"])
    return bool(is_ruled_out and stored["automatic"].get("batch_norm"))


def for_playing(stored: Flags, typed: Flags) -> Flags:
    """Returns the flags for --saved_model.

    A user's builders may read any flag of the algorithm, so all of those are kept.
    """
    kept = {}
    for name, value in stored.items():
        if FLAGS[name].policy or name == "autoreset" or _outlasts_its_run(name):
            kept[name] = value
    kept["her"] = False  # or else the env would have to judge goals
    return merged(_for_the_env(kept, typed, ["env_kwargs", "autoreset"]), typed)


def for_warm_start(stored: Flags, typed: Flags, with_critics: bool) -> tuple[Flags, Flags]:
    """Returns, for --init_from, the flags that the source's user chose and that its weights fix."""
    chosen = {}
    for name, value in users_flags(stored).items():
        if name in OF_THE_ENV or _outlasts_its_run(name):
            chosen[name] = value
    if "env" in stored and not typed.get("remote"):
        chosen["env"] = stored["env"]
    if typed.get("remote"):  # the server says which env it is
        chosen = {name: value for name, value in chosen.items() if name not in OF_THE_ENV}
    chosen = _for_the_env(chosen, typed, OF_THE_ENV)

    fixed = {}
    for name, flag in FLAGS.items():
        of_the_actor = flag.policy == "network" or (flag.inherited and flag.policy)
        if not flag.hidden and (of_the_actor or (flag.inherited and with_critics)):
            fixed[name] = stored.get(name, flag.default)

    # What is typed now displaces the flags that it conflicts with, and those that need them.
    gone = clashing(Settings(**typed), FLAGS)
    gone |= {name for name in typed if name in FLAGS and typed[name] == FLAGS[name].default}
    gone |= {name for name in OF_THE_ENV if name not in chosen | typed}
    for name, flag in FLAGS.items():
        if flag.needs in gone:
            gone.add(name)
    chosen = {name: value for name, value in chosen.items() if name not in gone}
    fixed = {name: value for name, value in fixed.items() if name not in gone | typed.keys()}
    return chosen, fixed
