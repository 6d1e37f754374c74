"""Learning curves: a row per task, against frames and against time."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from ..project import atomic
from . import estimates
from .runs import Variant

MOST_POINTS = 400
# Okabe and Ito's colours, which the colour-blind can tell apart, and then a few more.
COLOURS = ["#000000", "#E69F00", "#0072B2", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#999933"]
COLOURS += ["#882255", "#888888"]
MARKERS = "osD^vP*X<>h"
STYLE = {"text.parse_math": False, "svg.fonttype": "none", "axes.grid": True, "grid.alpha": 0.3}
STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "svg.hashsalt": "sackit"}
STYLE |= {"pdf.fonttype": 42}  # TrueType, since publishers refuse the default


def aligned(variant: Variant, by_time: bool) -> tuple[np.ndarray, np.ndarray]:
    """Common points, and `[points, seeds]` returns there: interpolated, and NaN past a run's end.

    Against time, a finished run keeps its last return, since the policy is still there.
    """
    places = [run.seconds if by_time else run.frames for run in variant.runs]
    points = np.unique(np.concatenate(places))
    points = points[np.unique(np.linspace(0, len(points) - 1, MOST_POINTS).round().astype(int))]
    columns = [
        np.interp(points, place, run.returns, right=None if by_time and run.finished else np.nan)
        for run, place in zip(variant.runs, places, strict=True)
    ]
    return points, np.array(columns).T


def draw_variant(axes: Any, variant: Variant, by_time: bool, index: int) -> Any:
    points, returns = aligned(variant, by_time and variant.is_timed)
    means, whole = np.nanmean(returns, axis=1), np.isfinite(returns).all(axis=1)
    colour, shape = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
    if variant.is_constant:
        return axes.axhline(means[0], color=colour, linestyle="-.")
    if not variant.is_timed:
        shown = slice(0 if by_time else None)
        return axes.plot(points[shown], means[shown], shape, color=colour, fillstyle="none")[0]
    low, high = estimates.interval(returns[whole])
    axes.fill_between(points[whole], low, high, color=colour, alpha=0.13, linewidth=0)
    axes.plot(points[whole.sum() - 1 :], means[whole.sum() - 1 :], color=colour, linestyle=":")
    marker = {"marker": shape, "markevery": [-1], "markersize": 5}
    return axes.plot(points[whole], means[whole], color=colour, **marker)[0]


def legend_entry(variant: Variant) -> str:
    seeds = len(variant.runs)
    count = f" ({seeds} seed{'s' * (seeds > 1)})" * (variant.is_timed or seeds > 1)
    return textwrap.fill(variant.label + count, 44)


def draw(
    tasks: dict[str, list[Variant]], scores: dict[str, float | None], clock: str, folder: Path
) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    labels = list(dict.fromkeys(v.label for variants in tasks.values() for v in variants))
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type,unused-ignore]
        height = sum(max(3.8, 0.4 * len(variants)) for variants in tasks.values())
        figure = Figure(figsize=(12, height + 0.3), layout="constrained")
        rows = figure.subplots(len(tasks), 2, sharey="row", squeeze=False)
        for (left, right), (task, variants) in zip(rows, tasks.items(), strict=True):
            for axes in (left, right):
                lines = [
                    draw_variant(axes, variant, axes is right, labels.index(variant.label))
                    for variant in variants
                ]
                names = [legend_entry(variant) for variant in variants]
                if (score := scores[task]) is not None:
                    lines.append(axes.axhline(score, color="grey", linestyle="--", linewidth=1))
                    names.append(f"score {score:g}")
                axes.set_xlim(left=0)
            left.set_title(textwrap.shorten(task, 70), loc="left", fontweight="bold")
            left.set(xlabel="frames", ylabel="evaluation return")
            left.xaxis.set_major_formatter(EngFormatter(sep=""))
            right.set(xlabel=f"{'training' if clock == 'train' else 'wall'} time (seconds)")
            right.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        caption = "Lines: mean over seeds. Bands: 95% bootstrap interval."
        if any(np.isnan(aligned(v, False)[1]).any() for vs in tasks.values() for v in vs):
            caption += " Dotted: only some seeds have got this far."
        figure.supxlabel(caption, fontsize=9, color="#555555")
        save(figure, folder / "curves")


def save(figure: Any, stem: Path) -> None:
    for kind in ("png", "svg", "pdf"):
        with atomic.replacing(stem.with_suffix(f".{kind}")) as file:
            figure.savefig(file, format=kind, dpi=120)
