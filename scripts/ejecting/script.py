"""Puts one variant's script together: imports, constants, parts, builders, and the loop."""

import ast
import inspect
import re
import subprocess
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

from ..project import (
    FALLBACK_MAX_STEPS,
    SHAPING,
    RunError,
    Settings,
    Task,
    UserError,
    flags,
    import_extra,
    import_parts,
    load_run,
    values,
)
from . import constants, flat, loop
from .shake import Program
from .source import is_sackits
from .specialise import Facts, specialised

SIZES = {"observation_size", "action_size", "choices"}
HEAD = '''"""{title}, from sackit (MIT licence)."""
import argparse
import copy
import math
from dataclasses import dataclass, field
from typing import ClassVar'''
TAIL = """if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, kind in [("env", str), ("seed", int), ("frames", int)]:
        parser.add_argument(f"--{flag}", f"-{flag}", type=kind, default=getattr(Settings, flag))
    settings = Settings(**vars(parser.parse_args()))
    with gym.make(settings.env, **settings.env_kwargs) as env:
        task = task_of(env)
    main(settings, task)
"""
RUFF_OPTIONS = ["--isolated", "--no-cache", "--line-length=100", "--target-version=py311"]


def script(settings: Settings, task: Task) -> str:
    if flat.suits(settings, task):
        return flat.script(as_the_script_has_them(settings, task), task)
    import_extra("ruff", "Ejecting more than the six add-ons", "ruff")
    run, own = load_run(), import_parts(settings.modules[0]) if settings.parts else None
    own_code = inspect.getsource(own) if own else ""
    refuse_unread_flags(settings, own_code)
    settings = as_the_script_has_them(settings, task)
    facts = facts_of(settings, task, own_code)

    def prepare(module: ModuleType, source: str) -> str:
        return specialised(source, facts) if module in (run, loop) else source

    program = Program(loop, run, own, {"Settings", "Task"}, prepare)
    refuse_unused_builders(program)
    sources = program.in_order()
    code = "\n\n".join(map(program.excerpt, sources))
    imports = [
        ast.unparse(node) + "  # noqa: F401" * (source is program.own and is_for_effect(node, code))
        for source in sources
        for node in program.outside_imports(source)
    ]
    # For --saved_model; and a user's code may call these anything.
    stored = {name for name in settings.changed() if flags.FLAGS[name].policy}
    mentioned = set(re.findall(r"\.(\w+)", own_code)) | facts.open_names
    wanted = {"settings": stored | mentioned, "task": (mentioned | {"observation_size"}) & SIZES}
    classes = []
    for name, owner in facts.objects.items():
        used = wanted[name] | set(re.findall(rf"\b{name}\.(\w+)", code))
        constructor = sizes_from_the_env(task, used) if owner is task else ""
        classes += [constants.stand_in(owner, used, facts.open_names), constructor]
    head = HEAD.format(title=" + ".join(["SAC", *settings.add_ons]))
    return tidied("\n".join([head, *imports, *classes, code, TAIL]))


def sizes_from_the_env(task: Task, used: set[str]) -> str:
    """The function that makes the script's `Task`. It reads the `used` sizes if it can."""
    sizes = {}
    if task.is_plain and not task.shaping and not task.factors and not task.rounds_actions:
        is_wrong = f"{'not ' if task.choices else ''}isinstance(env.action_space, spaces.Discrete)"
        problem = (
            f"This script is for envs with {'discrete' if task.choices else 'continuous'} actions."
        )
        sizes["observation_size"] = "spaces.flatdim(env.observation_space)"
        for name in ("choices", "combinations") if task.choices else ("action_size",):
            sizes[name] = "spaces.flatdim(env.action_space)"
    else:
        is_wrong = f"env.spec.id != {task.name.rpartition(':')[2]!r}"
        problem = "The sizes above are of another env. Eject again."
    arguments = ", ".join(f"{name}={size}" for name, size in sizes.items() if name in used)
    return (
        f"def task_of(env):\n    if {is_wrong}:\n        raise SystemExit({problem!r})\n"
        f"    return Task({arguments})\n"
    )


def as_the_script_has_them(settings: Settings, task: Task) -> Settings:
    env = task.name
    if ":" not in env:  # gymnasium imports the module before the colon
        env = "pybullet_envs_gymnasium:" * ("Bullet" in env) + "ale_py:" * ("ALE/" in env) + env
    options: dict[str, Any] = {"render_mode": "rgb_array"} if settings.pixels else {}
    options |= {"frameskip": 1} if "atari" in task.shaping else {}
    return replace(
        settings,
        env=env,
        env_kwargs=options | values.with_tuples(settings.env_kwargs),
        info=settings.info or "_".join([settings.preset or "sac", *settings.add_ons]),
        eval_max_steps=settings.eval_max_steps or max(task.max_steps or 0, FALLBACK_MAX_STEPS),
        threads=1 if settings.threads == "auto" else settings.threads,
        tuned=False,
    )


def facts_of(settings: Settings, task: Task, own_code: str) -> Facts:
    """From a learner that is really built, and checked as run.py would."""
    run, here = load_run(), replace(settings, device="cpu", tuned=True)
    with run.session.seeded_globally(settings.seed):
        learner = run.build_learner(here, task)
        run.session.checks.check_encoder(task, learner.encoder)
        run.session.checks.check_shapes(learner, task)
    calls = [n for code in (own_code, inspect.getsource(run)) for n in ast.walk(ast.parse(code))]
    replacing = [c for c in calls if isinstance(c, ast.Call) and "replace" in ast.unparse(c.func)]
    changing = {str(keyword.arg) for call in replacing for keyword in call.keywords}
    changing |= {n for n in vars(Settings) if constants.with_dependencies(settings, [n]) & changing}
    changing |= {"frames", "ere_rows"}  # which follow the script's own --frames
    return Facts({"settings": settings, "task": task}, changing)


def refuse_unread_flags(settings: Settings, own_code: str) -> None:
    """A flag is honoured if the loop, or a function of run.py that it leads to, reads it."""
    functions = {n: f for n, f in vars(load_run()).items() if inspect.isfunction(f)}
    code = inspect.getsource(loop) + own_code
    while called := [name for name in functions if re.search(rf"\b{name}\(", code)]:
        code += "".join(
            inspect.getsource(functions.pop(name)) for name in called if name not in vars(loop)
        )
        functions = {name: f for name, f in functions.items() if name not in called}
    read = constants.with_dependencies(settings, re.findall(r"settings\.(\w+)", code))
    read |= {*SHAPING, "her_goals", "masks"}  # through the task
    read -= {"batch_info", "recurrent", "sequence"}  # which the builders honour, and not the loop
    for name in settings.changed():
        if name not in read | {"parts_kwargs"} and not flags.FLAGS[name].eject_ignores:
            raise UserError(f"An ejected script has no --{name}. Leave the flag out.")


def refuse_unused_builders(program: Program) -> None:
    if program.own is None:
        return
    name = program.own.module.__name__
    for builder in ("build_trainer", "build_rollout", "build_evaluator", "build_sync_loop"):
        if hasattr(program.own.module, builder):
            raise UserError(
                f"An ejected script has its own loop, so it cannot use {name}.{builder}."
            )
    for builder in (b for b in vars(program.own.module) if b in program.builders.defined):
        if builder.startswith("build_") and builder not in program.own.defined:
            raise UserError(f"Eject copies only {name} itself. Define {builder} in that file.")
    for node in ast.walk(program.own.text.tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            inner = node not in program.own.imports and is_sackits(
                program.own.imported_module(node)
            )
            if inner or getattr(node, "level", False) or any(a.name == "*" for a in node.names):
                raise UserError(
                    f"Eject cannot follow the import in line {node.lineno} of {name}. Import "
                    "by full names, at the top of the file."
                )


def is_for_effect(node: ast.Import | ast.ImportFrom, code: str) -> bool:
    return isinstance(node, ast.Import) and (node.names[0].asname or node.names[0].name) not in code


def tidied(text: str) -> str:
    """Ruff merges the imports, drops the unused ones, and closes the gaps that cutting has left."""
    for command in (
        ["check", "--fix-only", "--quiet", "--select=F401,F811,I"],
        ["format", "--config=format.skip-magic-trailing-comma=true"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", "ruff", *command, *RUFF_OPTIONS, "-"],
            input=text, capture_output=True, encoding="utf-8",
        )  # fmt: skip
        if done.returncode:
            raise RunError(f"Ruff cannot tidy the script: {done.stderr.strip()}")
        text = done.stdout
    return text
