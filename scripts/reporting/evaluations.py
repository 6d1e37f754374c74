"""Evaluations as one table, with a row for each: what a report writes and --beside reads."""

import re
from pathlib import Path

import numpy as np

from ..project import Settings, UserError
from .curves import WORDS, read_curve
from .runs import Run, Variant
from .summary import Row
from .tables import unquoted

NEEDED, OPTIONAL = ("env", "variant", "frame", "return"), re.compile("seed$|seconds$")


def rows(variants: list[Variant]) -> list[Row]:
    return [
        {"env": variant.task, "variant": variant.label, "seed": run.settings.seed}
        | dict(zip(("frame", "seconds", "return"), evaluation, strict=True))
        for variant in variants
        for run in variant.runs
        for evaluation in zip(run.frames, run.seconds, run.returns, strict=True)
    ]


def read(path: Path) -> list[Variant]:
    table = read_curve(path, NEEDED, OPTIONAL)
    count = len(table["frame"])
    if not count:
        raise UserError(f"{path} has no evaluations. Put a row for each below the header.")
    seconds = table.get("seconds", np.full(count, np.nan))
    seeds = np.nan_to_num(table.get("seed", np.zeros(count))).astype(int)
    envs, labels = ([unquoted(cell) for cell in table[name].tolist()] for name in WORDS)
    for word in {*envs, *labels}:
        if re.fullmatch(r"(grand |sub)?total|sum|average|mean|", word.lower().rstrip(":")):
            raise UserError(
                f"{path} has a row for {word!r}, which is no env or variant. Delete it."
            )
    places: dict[tuple[str, str, int], list[int]] = {}
    for place, key in enumerate(zip(envs, labels, seeds.tolist(), strict=True)):
        places.setdefault(key, []).append(place)
    variants: dict[tuple[str, str], Variant] = {}
    for (env, label, seed), own in places.items():
        frames = table["frame"][own]
        if len(set(frames)) < len(frames):
            raise UserError(
                f"{path} has {label} on {env} twice at one frame. Give each run its own seed."
            )
        settings = Settings(env=env, seed=seed, frames=int(frames[-1]))
        run = Run(path, settings, frames, seconds[own], table["return"][own], True)
        variants.setdefault((env, label), Variant(env, label)).runs.append(run)
    return list(variants.values())
