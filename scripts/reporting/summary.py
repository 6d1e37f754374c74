"""The numbers of a report: per variant, per run, and what the seeds allow one to conclude."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from . import estimates
from .runs import SETTINGS, Run, Variant

Row = dict[str, Any]


def final_rows(variant: Variant) -> tuple[int, list[tuple[Run, int]]]:
    """The last frame that all finished runs got to, or all runs if none has; and each one's row."""
    runs = [run for run in variant.runs if run.finished] or variant.runs
    open_ended = [run.settings.episodes or run.settings.stop_at is not None for run in runs]
    if all(open_ended) and runs[0].finished:  # each ends at its own frame
        return int(np.median([run.frames[-1] for run in runs])), [(run, -1) for run in runs]
    frame = min(min(run.frames[-1], run.settings.frames) for run in runs)
    # A run of several envs evaluates up to a step after the frame at which it was due.
    due = [run.frames < frame + run.settings.worker * (1 + run.settings.hogwild) for run in runs]
    return int(frame), [(run, max(0, ok.sum() - 1)) for run, ok in zip(runs, due, strict=True)]


def final_returns(variant: Variant) -> tuple[int, np.ndarray]:
    frame, rows = final_rows(variant)
    return frame, np.array([run.returns[row] for run, row in rows])


def final_facts(variant: Variant) -> Row:
    """Means over the runs that logged them."""
    found: dict[str, list[float]] = {}
    for run, row in final_rows(variant)[1]:
        for name, column in run.facts.items():
            found.setdefault(name, []).append(column[row])
    return {name: float(np.mean(values)) for name, values in found.items()}


def reaching(run: Run, score: float) -> tuple[float, float]:
    """The frame and the second of the first evaluation at `score` or above, or infinity."""
    reached = np.flatnonzero(run.returns >= score)
    return (run.frames[reached[0]], run.seconds[reached[0]]) if len(reached) else (math.inf,) * 2


def areas(variant: Variant, until: float) -> np.ndarray:
    """Of each run that got so far: the area under its curve, over the frames. So, a mean return."""
    found = []
    for run in (run for run in variant.runs if run.frames[-1] >= until):
        frames = np.unique([*run.frames[run.frames < until], until])
        curve = np.interp(frames, run.frames, run.returns)
        span = frames[-1] - frames[0]
        found.append(np.trapezoid(curve, frames) / span if span else curve[0])
    return np.array(found)


def last_shared_frame(variant: Variant) -> float:
    return min(run.frames[row] for run, row in final_rows(variant)[1])


def estimate(name: str, samples: np.ndarray, statistic: estimates.Statistic) -> Row:
    low, high = estimates.interval(samples, statistic)
    return {name: float(statistic(samples)), f"{name}_low": low, f"{name}_high": high}


def variant_row(variant: Variant, score: float | None) -> Row:
    frame, returns = final_returns(variant)
    row: Row = {
        "env": variant.task,
        "variant": variant.label,
        "seeds": len(returns),
        "frame": frame,
    }
    row |= estimate("mean", returns, estimates.mean)
    row |= estimate("iqm", returns, estimates.interquartile_mean)
    row["median"] = float(np.median(returns))
    row |= estimate("area", areas(variant, last_shared_frame(variant)), estimates.mean)
    if score is not None:
        frames, seconds = np.array([reaching(run, score) for run in variant.runs]).T
        row |= {"score": score, "reached": int(np.isfinite(frames).sum()), "of": len(frames)}
        row |= estimate("frames_to_score", frames, estimates.median)
        row |= estimate("seconds_to_score", seconds, estimates.median)
    return row | final_facts(variant)


def run_row(variant: Variant, run: Run, score: float | None) -> Row:
    row: Row = {"env": variant.task, "variant": variant.label, "seed": run.settings.seed}
    row |= {"finished": int(run.finished), "frame": run.frames[-1], "seconds": run.seconds[-1]}
    row |= {"return": run.returns[-1], "best_return": run.returns.max()}
    if score is not None:
        frames, seconds = reaching(run, score)
        row |= {"score": score, "frames_to_score": frames, "seconds_to_score": seconds}
    return row | {name: column[-1] for name, column in run.facts.items()}


def cautions(variants: list[Variant], score: float | None = None) -> list[str]:
    """About the variants of one task."""
    variants = [variant for variant in variants if variant.is_timed]
    runs, notes = [run for variant in variants for run in variant.runs], []
    if unfinished := sum(not run.finished for run in runs):
        notes.append(
            f"{unfinished} of {len(runs)} runs are unfinished. They count in a final return only "
            "where no run of the variant has finished."
        )
    if len({run.settings.eval_every for run in runs}) > 1:
        notes.append("Evaluation intervals differ: a run that evaluates less often scores later.")
    if len({final_returns(variant)[0] for variant in variants}) > 1:
        notes.append("The final returns are from different frames, so they compare poorly.")
    if len(variants) > 1:
        notes.append(verdict({variant.label: final_returns(variant)[1] for variant in variants}))
        until = min(map(last_shared_frame, variants))
        measures = {"largest area under the curve": {v.label: areas(v, until) for v in variants}}
        if score is not None:
            measures[f"fewest frames to {score:g}"] = speed_ranks(variants, score)
        notes += [verdict(samples, what) for what, samples in measures.items()]
        if hidden := unnamed_differences(variants):
            notes.append(f"The variants differ in more than their names show: {', '.join(hidden)}.")
    return list(dict.fromkeys(notes))


def speed_ranks(variants: list[Variant], score: float) -> dict[str, np.ndarray]:
    """How many runs each one beats to `score`, since those that never get there have no frame."""
    frames = {v.label: np.array([reaching(run, score)[0] for run in v.runs]) for v in variants}
    pool = np.concatenate(list(frames.values()))[:, None]
    return {label: ((pool > own) + (pool == own) / 2).sum(axis=0) for label, own in frames.items()}


def unnamed_differences(variants: list[Variant]) -> list[str]:
    """The flags in which two variants differ, though neither's label has them."""
    own = [v for v in variants if (v.runs[0].folder / "config.json").is_file()]
    return [
        name
        for name in SETTINGS
        if any(
            getattr(a.runs[0].settings, name) != getattr(b.runs[0].settings, name)
            and f", {name} " not in a.label + b.label
            for a, b in combinations(own, 2)
        )
    ]


def verdict(finals: dict[str, np.ndarray], what: str = "highest final mean") -> str:
    best = max(finals, key=lambda label: finals[label].mean())
    others, level = [label for label in finals if label != best], 1 - estimates.CONFIDENCE
    sizes = {label: (len(finals[best]), len(finals[label])) for label in others}
    too_few = [label for label in others if estimates.smallest_p(*sizes[label]) >= level - 1e-9]
    if too_few == others:
        first, second = max(sizes.values())
        return (
            f"The seeds are too few to tell variants apart: with {first} against {second}, even a "
            f"clean split comes by chance {estimates.smallest_p(first, second):.0%} of the time, "
            "and the intervals are too narrow. Run at least 5 seeds."
        )
    worse = [x for x in others if estimates.permutation_p(finals[best], finals[x]) < level - 1e-9]
    unclear = [label for label in others if label not in worse]
    return " ".join(
        [f"{best} has the {what}."]
        + [f"It beats {'; '.join(worse)} (permutation test, p < 0.05 each)."] * bool(worse)
        + [f"The seeds are too few to tell it from {'; '.join(unclear)}."] * bool(unclear)
    )
