"""Sums up a group of tasks by how near each variant comes to the best published returns."""

import numpy as np

from .runs import Variant
from .summary import final_returns
from .tables import escaped

HEADER = "| Variant | Share of the best | Mean return | Failed runs | Minutes for a run |"


def best_returns(published: list[Variant]) -> dict[str, float]:
    """Returns, for each task, the highest mean of any method."""
    best: dict[str, float] = {}
    for variant in published:
        mean = float(final_returns(variant)[1].mean())
        best[variant.task] = max(mean, best.get(variant.task, mean))
    return best


def row(variants: list[Variant], best: dict[str, float]) -> str:
    """`variants` have one label, and a task each. A run has failed below half of the best seed."""
    returns = {variant.task: final_returns(variant)[1] for variant in variants}
    share = np.mean([min(1, own.mean() / best[task]) for task, own in returns.items()])
    mean = np.mean([own.mean() for own in returns.values()])
    failed = minutes = ""
    if all(len(own) > 1 for own in returns.values()):
        has_failed = np.concatenate([own < own.max() / 2 for own in returns.values()])
        failed = f"{has_failed.sum()} of {len(has_failed)}"
    if all(variant.is_timed for variant in variants):
        seconds = [run.seconds[-1] for variant in variants for run in variant.runs]
        minutes = f"{np.mean(seconds) / 60:.1f}"
    return f"| {escaped(variants[0].label)} | {share:.2f} | {mean:.0f} | {failed} | {minutes} |"


def table(title: str, tasks: dict[str, list[Variant]], best: dict[str, float]) -> str:
    """Has a row for each variant that has run on all of these tasks."""
    by_label: dict[str, list[Variant]] = {}
    for variants in tasks.values():
        for variant in variants:
            by_label.setdefault(variant.label, []).append(variant)
    rows = [row(own, best) for own in by_label.values() if len(own) == len(tasks)]
    heading = f"## {title} ({len(tasks)} of the tasks)"
    return "\n".join([heading, "", HEADER, "|---|---:|---:|---:|---:|", *rows])
