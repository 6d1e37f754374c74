"""Turns a command's flags, and the stored run that they may name, into its settings.

Training, resuming, warm starts, --config, playing, loading, exporting, sweeps and eject all come
through `resolve`. It loads torch only to read a policy.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.capacity import hidden_layers
from ..config.conflicts import refuse_changes, refuse_conflicts
from ..config.files import read_config
from ..config.flags import command_line, parse_mapping, shown
from ..config.inheritance import (
    Flags,
    for_playing,
    for_repeating,
    for_warm_start,
    merged,
)
from ..config.presets import with_recipe
from ..config.secrets import require_secrets, without_secrets
from ..config.settings import FLAGS, Settings
from ..errors import UserError
from ..log import say

if TYPE_CHECKING:
    from ..envs.task import Task
    from .policy_file import SavedPolicy

ENDLESS = 10**15  # frames
READS_A_POLICY = ("saved_model", "resume", "init_from")


@dataclass(frozen=True)
class Request:
    settings: Settings  # a new run's preset has yet to be sized to its task
    policy: "SavedPolicy | None" = None  # the one that is played, resumed or started from
    starts_from_policy: bool = False  # a warm start has yet to load its weights
    fixed: frozenset[str] = frozenset()  # flags that a preset must leave as those weights need them

    @property
    def stored_task(self) -> "Task | None":
        return None if self.policy is None else self.policy.task


def resolve(typed: Flags) -> Request:
    flags = with_config(typed)
    if flags.get("saved_model"):
        request = _to_play(flags)
    elif flags.get("resume"):
        request = _to_resume(flags)
    elif flags.get("init_from"):
        request = _to_start_from(flags)
    else:
        request = Request(_new_settings(flags))
    require_secrets(request.settings.parts_kwargs, "parts_kwargs")
    _announce_imports(request.settings, typed)
    return request


def with_config(typed: Flags) -> Flags:
    """Returns the flags as if those of --config had been typed too."""
    if not typed.get("config"):
        return typed
    path = Path(typed["config"]).expanduser()
    stored = read_config(path / "config.json" if path.is_dir() else path)
    return for_repeating(stored, typed) | {"patched": None}


def _names(flags: Collection[str]) -> str | None:
    """Returns the flags' names, joined as `Settings.given` stores them.

    --resume and --config are left out, since they describe a command and not the run.
    """
    names = []
    for name, flag in FLAGS.items():
        if name in flags and not flag.hidden and name not in ("resume", "config"):
            names.append(name)
    return ",".join(names) or None


def _new_settings(flags: Flags, fixed: Flags | None = None) -> Settings:
    implied: Flags = dict(fixed or {})
    if flags.get("episodes"):
        implied["frames"] = ENDLESS
    if flags.get("remote"):
        implied["env"] = ""  # whatever the servers serve
    settings = replace(Settings(**implied | flags), given=_names(flags))
    if settings.automatic is not None:  # --config repeats what its run's preset chose
        settings = with_recipe(settings, parse_mapping(settings.automatic), left_alone=fixed or ())
    refuse_conflicts(settings)
    return settings


def _to_resume(flags: Flags) -> Request:
    folder = _find_run(flags["resume"], Settings(**flags).runs_dir)
    stored = read_config(folder / "config.json")
    policy = None
    with suppress(UserError):  # the checkpoint has the weights too, and says what is wrong
        policy = _read_policy(folder / "policy.pt")
        stored |= policy.corrections
    typed = {name: value for name, value in flags.items() if name not in ("automatic", "patched")}
    given = _names({*Settings(**stored).given_flags, *typed})
    now: Flags = {"resume": str(folder), "given": given, "settled": True}
    if typed.get("episodes"):
        typed = {"frames": ENDLESS} | typed
    before = Settings(**stored)
    settings = Settings(**merged(stored, typed) | now)
    # The env is compared later, once an old id has been mapped to today's.
    refuse_changes(before, replace(settings, env=before.env))
    refuse_conflicts(settings)
    if settings.init_from and not (folder / "policy.pt").exists():  # it was killed at its start
        source = _read_policy(settings.init_from, settings.runs_dir)
        return Request(settings, source, starts_from_policy=True)
    return Request(settings, policy)


def _find_run(name: str, runs_dir: str) -> Path:
    """Returns the folder of a run, given its path, a file in it, or its name in the runs folder."""
    path = Path(name).expanduser()
    for folder in (path.parent if path.is_file() else path, Path(runs_dir).expanduser() / name):
        if (folder / "config.json").is_file():
            return folder
    raise UserError(f"{name} is not a run: it has no config.json. Give a folder in {runs_dir}/.")


def _to_start_from(flags: Flags) -> Request:
    source = _read_policy(flags["init_from"], Settings(**flags).runs_dir)
    chosen, fixed = for_warm_start(source.flags, flags, with_critics=source.checkpoint is not None)
    taken = Settings(**fixed | chosen)
    news = {name: getattr(taken, name) for name in taken.changed() if name not in flags}
    words = command_line(without_secrets(news))
    say(" ".join([f"Starting from {source.checkpoint or source.path}.", *words]))
    settings = _new_settings(merged(chosen, flags), fixed)
    return Request(settings, source, starts_from_policy=True, fixed=frozenset(fixed))


def _to_play(flags: Flags) -> Request:
    alone = Settings(**flags)
    refuse_conflicts(alone)
    policy = _read_policy(flags["saved_model"], alone.runs_dir)
    trained = Settings(**policy.flags)
    for name in flags:
        if name not in FLAGS or FLAGS[name].policy != "network" or FLAGS[name].hidden:
            continue
        wanted = replace(trained, **{name: flags[name]})
        if not _is_same_network(trained, wanted, name):
            raise UserError(
                f"{policy.path} was trained with --{name} {shown(getattr(trained, name))}, not "
                f"{shown(flags[name])}. Leave the flag out: the file knows its network."
            )
    kept = for_playing(policy.flags, flags)
    settings = replace(Settings(**kept), patched=trained.patched, settled=True)
    if "eval_runs" not in flags:
        if settings.video or not settings.eval_runs:
            settings = replace(settings, eval_runs=1)
        if settings.plot and not trained.shares_env:
            settings = replace(settings, eval_runs=max(settings.eval_runs, 3))
        if settings.only_exports and trained.shares_env:  # the env may be a real robot
            settings = replace(settings, eval_runs=0)
    if "env" not in kept:
        beside = policy.path.with_suffix(".json").name
        raise UserError(f"{policy.path} does not name its env, and no {beside} does. Add -env ID.")
    return Request(settings, policy)


def _is_same_network(trained: Settings, wanted: Settings, flag: str) -> bool:
    if flag == "layer_size":  # `8` and `8,8` describe the same network
        return hidden_layers(trained) == hidden_layers(wanted)
    old = getattr(trained, flag)
    new = getattr(wanted, flag)
    if isinstance(old, dict):
        new = merged(old, new)
    return bool(without_secrets(old) == without_secrets(new))


def _read_policy(name: str | Path, runs_dir: str = "runs") -> "SavedPolicy":
    from .policy_file import read_policy

    return read_policy(name, runs_dir)


def _announce_imports(settings: Settings, typed: Flags) -> None:
    """Names the modules that a stored `module:Id`, wrapper or --parts imports, before they run."""
    modules = [("parts", module) for module in settings.modules]
    if not settings.remote:
        names = [("env", settings.env.removeprefix("vector:").removeprefix("envpool:"))]
        names += [("wrappers", name) for name in settings.wrapper_names]
        modules = [(flag, name.rpartition(":")[0]) for flag, name in names] + modules
    source = settings.saved_model or settings.config or settings.resume or settings.init_from
    for flag, module in modules:
        if module and flag not in typed:
            say(f"Importing the module {module}, as {source} asks.")
