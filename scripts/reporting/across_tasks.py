"""The figure across tasks: interquartile means, performance profiles and chances of improvement."""

import textwrap
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import aggregates
from .aggregates import Comparison, Estimate
from .figure import COLOURS, STYLE, save


def draw_intervals(axes: Any, estimates: dict[str, Estimate], colours: dict[str, str]) -> None:
    for place, (label, (value, low, high)) in enumerate(estimates.items()):
        axes.plot(
            [low, high],
            [place, place],
            color=colours[label],
            linewidth=7,
            alpha=0.35,
            solid_capstyle="butt",
        )
        axes.plot(value, place, "o", color=colours[label])
    axes.set_yticks(range(len(estimates)), [textwrap.fill(label, 26) for label in estimates])
    axes.set_ylim(len(estimates) - 0.5, -0.5)


def draw_profiles(axes: Any, comparison: Comparison, colours: dict[str, str]) -> None:
    scores = np.concatenate([own for tasks in comparison.scores.values() for own in tasks])
    thresholds = np.linspace(min(0, scores.min()), max(1, scores.max()), 200)
    profiles = comparison.estimates(partial(aggregates.profile, thresholds=thresholds))
    for label, (shares, low, high) in profiles.items():
        axes.plot(thresholds, shares, color=colours[label])
        axes.fill_between(thresholds, low, high, color=colours[label], alpha=0.13, linewidth=0)
    axes.set(xlabel="normalised return", ylabel="share of runs above it", ylim=(-0.02, 1.02))
    axes.set_title("Performance profile")


def draw(comparison: Comparison, labels: list[str], folder: Path) -> None:
    """A variant has the colour of its place among `labels`, as in the learning curves."""
    import matplotlib
    from matplotlib.figure import Figure

    colours = {label: COLOURS[place % len(COLOURS)] for place, label in enumerate(labels)}
    first = next(iter(comparison.scores))
    chances = {
        label: estimate
        for (label, other), estimate in comparison.improvements().items()
        if other == first
    }
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type,unused-ignore]
        height = max(3.4, 0.5 * len(comparison.scores))
        figure = Figure(figsize=(12, height), layout="constrained")
        panels = figure.subplots(1, 3 if chances else 2)
        draw_intervals(panels[0], comparison.estimates(aggregates.interquartile_mean), colours)
        panels[0].set(title="Interquartile mean", xlabel="normalised return")
        draw_profiles(panels[1], comparison, colours)
        if chances:
            draw_intervals(panels[2], chances, colours)
            panels[2].axvline(0.5, color="grey", linestyle="--", linewidth=1)
            panels[2].set(title="Probability of improvement", xlim=(-0.03, 1.03))
            panels[2].set_xlabel(textwrap.fill(f"over {first}", 40))
        tasks = len(comparison.scores[first])
        caption = f"Final returns on {tasks} tasks."
        if any(len(seeds) > 1 for own in comparison.scores.values() for seeds in own):
            caption += " The intervals are 95% stratified bootstraps."
        figure.supxlabel(caption, fontsize=9, color="#555555")
        save(figure, folder / "across_tasks")
