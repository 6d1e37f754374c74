"""Finds runs on disk, and groups them by the flags that differ."""

import json
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..project import Settings, UserError, config, flags, has_finished, sources, users_flags
from .curves import FACT, printable, read_curve

LABELLED = [name for name, flag in flags.FLAGS.items() if flag.label]
SETTINGS = [name for name, flag in flags.FLAGS.items() if not flag.neutral and not flag.label]


@dataclass
class Run:
    folder: Path
    settings: Settings
    frames: np.ndarray  # of each evaluation
    seconds: np.ndarray
    returns: np.ndarray
    finished: bool
    facts: dict[str, np.ndarray] = field(default_factory=dict)  # length, success and info keys


@dataclass
class Variant:
    """One run per seed."""

    task: str
    label: str
    runs: list[Run] = field(default_factory=list)
    is_constant: bool = False  # a controller that does not learn

    @property
    def is_timed(self) -> bool:
        """Figures from a paper are not."""
        return all(np.isfinite(run.seconds).all() for run in self.runs)

    def until(self, frame: int) -> "Variant":
        """As if its runs had been no longer."""
        runs = []
        for run in self.runs:
            if run.frames[-1] >= frame:
                settings = replace(run.settings, frames=frame, episodes=None, stop_at=None)
                kept = run.frames < frame + settings.worker * (1 + settings.hogwild)
                columns = run.frames[kept], run.seconds[kept], run.returns[kept]
                facts = {name: column[kept] for name, column in run.facts.items()}
                run = Run(run.folder, settings, *columns, True, facts)
            runs += [run] * bool(len(run.frames))
        return replace(self, runs=runs)


def find_runs(places: Iterable[Path], clock: str, notes: list[str]) -> list[Run]:
    """In the given folders, at any depth. `clock` is the column of seconds."""
    folders: dict[Path, Path] = {}
    for place in places:
        if not place.exists():
            raise UserError(f"There is no {place}. Give run folders, or a folder that holds them.")
        for path in sorted(place.rglob("progress.csv")) if place.is_dir() else [place]:
            if path.name in ("progress.csv", "config.json"):  # runs/* also matches the logs
                folders.setdefault(path.parent.resolve(), path.parent)
    runs = []
    for folder in folders.values():
        try:
            settings = Settings(**config.read_config(folder / "config.json"))
            curve = read_curve(folder / "progress.csv")
            if len(curve["frame"]) == 0:
                raise UserError("It has no evaluation yet.")
        except UserError as error:
            notes.append(f"{folder} is left out. {error}")
            continue
        frames, seconds = curve["frame"], curve.get(clock, curve["wall_s"])
        finished = frames[-1] >= settings.frames or has_finished(folder, settings)
        facts = {name: curve[name] for name in curve if FACT.match(name)}
        runs.append(Run(folder, settings, frames, seconds, curve["eval_return"], finished, facts))
    if not runs:
        found = " ".join(notes) or "A run is a folder with config.json and progress.csv."
        raise UserError(f"There are no runs to report. {found}")
    return runs


def task_of(settings: Settings) -> str:
    options = json.dumps(settings.env_kwargs, sort_keys=True, ensure_ascii=False)
    return printable(f"{settings.env} {options}" if settings.env_kwargs else settings.env)


def differing_flags(rows: list[dict[str, Any]]) -> dict[str | None, list[str]]:
    """Among the runs of each preset."""
    peers = {
        p: [row for row in rows if row["preset"] == p] for p in {row["preset"] for row in rows}
    }
    return {
        preset: [name for name in same[0] if any(row[name] != same[0][name] for row in same)]
        for preset, same in peers.items()
    }


def label_of(row: dict[str, Any], differing: list[str], own: Collection[str]) -> str:
    """Names the add-ons, the preset and the `differing` flags, as far as they are `own`."""
    settings = Settings(**{name: value for name, value in row.items() if name in own})
    # A preset may choose n-step returns, so turning them off is a change too.
    nameable = [*SETTINGS, "n_step"] if row["preset"] and row["n_step"] == 1 else SETTINGS
    others = [name for name in nameable if name in differing and name in own]
    others = [name for name in others if not flags.FLAGS[name].hidden or row[name]]
    shown = {"preset": row["preset"]} if row["preset"] else {}
    for name in others:
        shown[name] = flags.shown_default(name) if row[name] is None else flags.shown(row[name])
    words = [" + ".join(["SAC", *settings.labels]), *(f"{k} {v}" for k, v in shown.items())]
    return printable(", ".join(words))


def labels_of(rows: list[dict[str, Any]]) -> list[str]:
    """A label shows what the user changed, and more only where that would not tell runs apart."""
    differing = differing_flags(rows)
    labels = [label_of(row, differing[row["preset"]], changed_by_user(row)) for row in rows]
    for label in set(labels):
        places = [place for place, own in enumerate(labels) if own == label]
        hidden = differing_flags([rows[place] for place in places])
        for place in places:
            row = rows[place]
            shown = {*changed_by_user(row), *hidden[row["preset"]]}
            labels[place] = label_of(row, differing[row["preset"]], shown)
    return labels


def changed_by_user(row: dict[str, Any]) -> set[str]:
    """A default that was typed counts only under a preset, where it may overrule the recipe."""
    changed = Settings(**row).changed()
    return {"patched", *(name for name in users_flags(row) if name in changed or row["preset"])}


def order(run: Run) -> Any:
    """Simple variants first; and of one seed's runs the longest, which is the one that counts."""
    row = run.settings.flags()
    rest = [row[name] for name in (*LABELLED, *SETTINGS)]
    numbers = [value if isinstance(value, int | float) else -math.inf for value in rest]
    switches = [name not in run.settings.changed() for name in LABELLED]
    return len(run.settings.add_ons), switches, numbers, row["seed"], -run.frames[-1]


def group(runs: list[Run], notes: list[str]) -> list[Variant]:
    variants: dict[tuple[str, str], Variant] = {}
    for task in sorted({task_of(run.settings) for run in runs}):
        here = sorted((run for run in runs if task_of(run.settings) == task), key=order)
        rows = [run.settings.flags() for run in here]
        used = {pair for run in here for pair in sources.stored_digests(run.folder).items()}
        edited = sorted(
            {name for name, one in used if any(n == name and v != one for n, v in used)}
        )
        for name in edited:
            notes.append(f"{name} was edited between runs on {task}. Its versions are kept apart.")
        for run, row, label in zip(here, rows, labels_of(rows), strict=True):
            versions = sources.stored_digests(run.folder)
            label += "".join(f", {name} {versions[name]}" for name in edited if name in versions)
            variant = variants.setdefault((task, label), Variant(task, label))
            twins = [other for other in variant.runs if other.settings.seed == row["seed"]]
            if twins:
                notes.append(f"{run.folder} is left out: it repeats the seed of {twins[0].folder}.")
            else:
                variant.runs.append(run)
    return list(variants.values())
