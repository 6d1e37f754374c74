"""Turns flags with several values into runs, and finds those that exist already."""

import itertools
import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..project import (
    Settings,
    Task,
    UserError,
    atomic,
    config,
    describe_with_count,
    flags,
    import_parts,
    load_run,
    recipe_of,
    request,
    say,
    secrets,
    sources,
    with_preset,
)

Given = dict[str, Any]
MOST_RUNS = 10_000
CLAIMS = ".claims"  # in a sweep's folder: which run has which name, and which runs are going
SHOWN = [name for name, flag in flags.FLAGS.items() if not flag.hidden]
# One core each, whatever --jobs is.
ONE_CORE = {"threads": 1, "vector": "sync"}


@dataclass
class PlannedRun:
    given: Given
    settings: Settings
    folder: Path

    @property
    def cores(self) -> int:
        settings = self.settings
        threads = settings.threads if isinstance(settings.threads, int) else 1
        return max(settings.hogwild, threads + bool(settings.actors))

    @property
    def gpus(self) -> int:
        return int(self.settings.device.startswith("cuda"))

    @property
    def lock(self) -> Path:
        """A sweep holds it while the run is going."""
        return self.folder.parent / CLAIMS / f"{self.folder.name}.lock"

    def started(self) -> bool:
        return (self.folder / "config.json").is_file()

    def clear_false_start(self) -> None:
        """A run that was killed before it wrote its config has left a folder in its way."""
        if not self.started():
            with suppress(OSError):
                (self.folder / ".lock").unlink(missing_ok=True)
                self.folder.rmdir()

    def command(self) -> list[str]:
        """For run.py."""
        new: Given = {"runs_dir": self.folder.parent, "info": self.folder.name}
        return flags.command_line(self.given | ({"resume": self.folder} if self.started() else new))


def axes(argv: list[str]) -> list[list[Given]]:
    """For each flag, its alternatives."""
    found = {}
    for spelling, words in flags.split_command_line(argv):
        if spelling.lstrip("-") == "variants":
            found["variants"] = [variant(word) for word in words or ["plain"]]
        else:
            lines = [[f"{spelling}={word}"] for word in words] or [[spelling]]
            try:
                found[flags.flag_named(spelling)] = list(map(flags.parse_command_line, lines))
            except UserError as error:
                hint = " Put spaces between values." * any("," in word for word in words)
                raise UserError(f"{error}{hint}") from None
    last = found.pop("variants", [{}])  # so that a variant wins over the common flags
    return [*found.values(), last]


def variant(word: str) -> Given:
    """From `plain`, `per,ere`, `parts=a+b` or `dist,layer_size=400,300`."""
    parts = [] if word in ("plain", "") else re.split(r",(?=\s*-*[A-Za-z])", word)
    return flags.parse_command_line([f"--{part.strip().lstrip('-')}" for part in parts])


def combinations(argv: list[str]) -> list[Given]:
    if (count := math.prod(map(len, axes(argv)))) > MOST_RUNS:
        raise UserError(f"That is {count:,} runs, and the limit is {MOST_RUNS:,}. Split the sweep.")
    return [
        {name: value for part in choice for name, value in part.items()}
        for choice in itertools.product(*axes(argv))
    ]


def expand(argv: list[str]) -> list[tuple[Given, Settings]]:
    """Every combination, with all that can be refused checked before the first run starts."""
    cells: dict[str, tuple[Given, Settings]] = {}
    tasks: dict[str, tuple[Task, int | None]] = {}
    for typed in combinations(argv):
        given = request.with_config(typed)
        for name in given:
            if given[name] and not flags.FLAGS[name].swept:
                raise UserError(f"A sweep cannot use --{name}. Leave the flag out.")
        one_core = {k: v for k, v in ONE_CORE.items() if given.get(k, "auto") == "auto"}
        given = {k: v for k, v in given.items() if k not in ("config", "info", "runs_dir")}
        given |= one_core
        wanted = request.resolve(typed | one_core)
        settings = wanted.settings
        if settings.parts:
            load_run()  # which says what can be replaced
            for module in settings.modules:
                import_parts(module)
        key = repr(recipe_of(replace(settings, seed=0)))
        if key not in tasks:
            tasks[key] = describe_with_count(recipe_of(settings))
        task, count = tasks[key]
        settings = replace(settings, env=task.name, worker=count or settings.worker, info=None)
        if settings.parts:  # which the preset must try out
            run = load_run()
            settings = run.session.with_preset(run, settings, task, wanted.fixed)
        else:
            settings = with_preset(settings, task, wanted.fixed)
        cell = given | {"env": settings.env}, settings
        _, first = cells.setdefault(fingerprint(settings, SHOWN), cell)
        refuse_secret_difference(first, settings)
    return sorted(cells.values(), key=lambda cell: cell[1].seed)  # a first picture comes early


def refuse_secret_difference(one: Settings, other: Settings) -> None:
    """Takes two runs with one fingerprint, which leaves out their secrets."""
    for name in SHOWN:
        value = getattr(one, name)
        if value != getattr(other, name) and value != secrets.without_secrets(value):
            raise UserError(
                f"Two values of --{name} differ only in a secret. That is not stored, so their "
                "runs could not be told apart. Sweep each under an -info of its own."
            )


def fingerprint(settings: Settings, names: Iterable[str]) -> str:
    values = [secrets.without_secrets(getattr(settings, name)) for name in sorted(names)]
    return json.dumps([float(v) if isinstance(v, int) else v for v in values], sort_keys=True)


def place(cells: list[tuple[Given, Settings]], folder: Path) -> list[PlannedRun]:
    """A run is known by its config, not its name, so a grid can grow without running it again."""
    rows = [secrets.without_secrets(settings.flags()) for _, settings in cells]
    varying = [name for name in SHOWN if any(row[name] != rows[0][name] for row in rows)]
    fixed = [name for name, flag in flags.FLAGS.items() if not flag.may_change]
    identity = {*fixed, *varying} - {"info"}
    existing: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*/config.json")):
        known_as = fingerprint(Settings(**config.read_config(path)), identity)
        existing.setdefault(known_as, []).append(path.parent)
    # What only a preset has set says nothing that the preset's name does not.
    typed = [k for k in varying if any(k in given for given, _ in cells)]
    named = [k for k in typed if not flags.FLAGS[k].named and not flags.FLAGS[k].label]
    runs: list[PlannedRun] = []
    for (given, settings), row in zip(cells, rows, strict=True):
        now, twins = sources.digests_of(sources.own_sources(settings)), []
        for twin in existing.get(fingerprint(settings, identity), []):
            if edited := sources.changed(sources.stored_digests(twin), now):
                say(
                    f"{twin} ran with another version of {', '.join(edited)}, and is left as it is."
                )
            else:
                twins.append(twin)
        extras = [f"{name}={flags.shown(row[name])}" for name in named]
        name = re.sub(r"[^\w.=-]+", "-", "_".join([settings.default_info, *extras]))[:200]
        key = fingerprint(settings, identity) + json.dumps(now, sort_keys=True)
        runs.append(PlannedRun(given, settings, twins[0] if twins else reserved(folder, name, key)))
    return runs


def reserved(folder: Path, name: str, key: str) -> Path:
    """Returns a free place for a new run. It is the same for each job that has this `key`."""
    number = 1
    while True:
        place = folder / (f"{name}_{number}" if number > 1 else name)
        note = folder / CLAIMS / place.name
        if not note.exists() and not place.exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            atomic.write_text(note, key)
        is_ours = note.exists() and note.read_text() == key
        if is_ours and not any(place.glob("[!.]*")):
            return place
        number += 1
