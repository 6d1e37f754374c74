"""Compares runs: learning curves with intervals over seeds, and a table.

    python scripts/report.py runs/replay --score -200

Runs are grouped by the flags that differ. The output is the figure curves, as .png, .svg and .pdf,
table.md, table.csv, runs.csv with a row per seed, and evaluations.csv with all of them. Runs on
several tasks also give the figure and the table across_tasks. It needs matplotlib.
"""

import math
import sys
from argparse import Namespace
from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from scripts.project import UserError, atomic, command, flags, folder, import_extra, say, values
    from scripts.reporting import (
        across_tasks,
        aggregates,
        baselines,
        curves,
        evaluations,
        figure,
        runs,
        summary,
        tables,
    )
else:
    from .project import UserError, atomic, command, flags, folder, import_extra, say, values
    from .reporting import (
        across_tasks,
        aggregates,
        baselines,
        curves,
        evaluations,
        figure,
        runs,
        summary,
        tables,
    )

Tasks = dict[str, list[runs.Variant]]


def env_and_score(text: str) -> tuple[str, float]:
    env, _, score = text.rpartition("=")
    return env, values.number(-math.inf)(score)


def env_and_range(text: str) -> tuple[str, aggregates.Range]:
    env, _, ends = text.rpartition("=")
    low, _, high = ends.partition(":")
    number = values.number(-math.inf)
    if not high or number(low) >= number(high):
        raise ValueError("LOW:HIGH or ENV=LOW:HIGH, with LOW below HIGH")
    return env, (number(low), number(high))


def by_task(flag: str, given: list[tuple[str, Any]] | None, tasks: Tasks) -> dict[str, Any]:
    """A value without an env is for all tasks that have none of their own."""
    envs = {task: variants[0].runs[0].settings.env for task, variants in tasks.items()}
    wanted = dict(given or [])
    for env in wanted.keys() - {"", *envs.values()}:
        raise UserError(f"--{flag} names {env}. The runs are on: {', '.join(set(envs.values()))}.")
    return {task: wanted.get(envs[task], wanted.get("")) for task in tasks}


def rename(variants: list[runs.Variant], names: list[str]) -> None:
    """Each name is `LABEL=NAME`."""
    labels = list(dict.fromkeys(variant.label for variant in variants))
    new = {}
    for name in names:
        fitting = [label for label in labels if name.startswith(f"{label}=")]
        if not fitting:
            raise UserError(f"--name takes LABEL=NAME, with one of these: {'; '.join(labels)}.")
        label = max(fitting, key=len)
        new[label] = curves.printable(name.removeprefix(f"{label}="))
    for variant in variants:
        variant.label = new.get(variant.label) or variant.label


def gather(args: Namespace, left_out: list[str]) -> list[runs.Variant]:
    variants = [v for path in args.beside for v in evaluations.read(path.expanduser())]
    if args.runs or not variants:
        places = [Path(place).expanduser() for place in args.runs]
        own = runs.group(runs.find_runs(places, f"{args.clock}_s", left_out), left_out)
        tasks = {variant.task for variant in own}
        variants = own + [variant for variant in variants if variant.task in tasks]
        if args.beside and len(variants) == len(own):
            raise UserError(f"--beside has no row on {', '.join(sorted(tasks))}. Check its envs.")
    for task in dict.fromkeys(variant.task for variant in variants):
        peers = [variant for variant in variants if variant.task == task and variant.is_timed]
        variants += [baselines.scored(function, peers) for function in args.baseline if peers]
    rename(variants, args.name)
    for (task, label), count in Counter((v.task, v.label) for v in variants).items():
        if count > 1:
            raise UserError(f"There are {count} sets of {label} on {task}. Rename one of them.")
    if args.at is not None:
        variants = [cut for variant in variants if (cut := variant.until(args.at)).runs]
    if not variants:
        raise UserError(f"No evaluation is as early as frame {args.at:,}. Raise --at.")
    return variants


def compare(
    tasks: Tasks, given: dict[str, aggregates.Range | None]
) -> tuple[aggregates.Comparison, list[str]]:
    """Also returns the notes that go with the comparison."""
    ranges = {task: given[task] or aggregates.seen_range(tasks[task]) for task in tasks}
    scores = aggregates.normalised(tasks, ranges)
    ends = "; ".join(f"{task}: {low:.4g} and {high:.4g}" for task, (low, high) in ranges.items())
    notes = [f"These returns count as 0 and 1 (--range sets them). {ends}."]
    labels = dict.fromkeys(variant.label for variants in tasks.values() for variant in variants)
    if missing := [label for label in labels if label not in scores]:
        notes.append(f"Left out, since they have not run on every task: {'; '.join(missing)}.")
    if any(len({len(seeds) for seeds in own}) > 1 for own in scores.values()):
        notes.append("A task that has more seeds weighs more in the interquartile mean.")
    return aggregates.Comparison(scores), notes


def arguments(argv: list[str]) -> Namespace:
    parser = flags.ScriptParser("report.py [RUNS...] [flags]", __doc__)
    parser.add("runs", parse=values.name, nargs="*", help="runs, or folders that hold them")
    parser.add("--out", parse=values.name, default="report", help="a new folder for the output")
    parser.add(
        "--score", parse=env_and_score, action="append", metavar="[ENV=]SCORE",
        help="report the frames and seconds to this return; repeat it for several envs",
    )  # fmt: skip
    parser.add(
        "--clock", parse=values.choice("wall", "train"), default="wall",
        help="wall, or train for the time without evaluations and checkpoints",
    )  # fmt: skip
    parser.add(
        "--beside", parse=Path, nargs="+", default=[], metavar="CSV",
        help="also show these evaluations: a paper's, another library's or an earlier report's",
    )  # fmt: skip
    parser.add("--at", parse=values.count(0), metavar="FRAME", help="leave out all later frames")
    parser.add(
        "--baseline", parse=values.name, nargs="+", default=[], metavar="MODULE:FUNCTION",
        help="also score these controllers, on the episodes of the runs' evaluations",
    )  # fmt: skip
    parser.add(
        "--name", nargs="+", default=[], metavar="LABEL=NAME", help="show variants under your names"
    )
    parser.add(
        "--range", parse=env_and_range, action="append", metavar="[ENV=]LOW:HIGH",
        help="the returns that count as 0 and 1 across tasks; repeat it for several envs",
    )  # fmt: skip
    return parser.only(argv)


def report(argv: list[str]) -> None:
    args = arguments(argv)
    import_extra("matplotlib", "The report", "matplotlib")
    left_out: list[str] = []
    variants = gather(args, left_out)
    tasks = {v.task: [other for other in variants if other.task == v.task] for v in variants}
    scores = by_task("score", args.score, tasks)
    comparison, notes = compare(tasks, by_task("range", args.range, tasks))
    compares = len(tasks) > 1 and bool(comparison.scores)

    rows = {task: [summary.variant_row(v, scores[task]) for v in tasks[task]] for task in tasks}
    sections = [
        tables.markdown(task, rows[task], summary.cautions(tasks[task], scores[task]))
        for task in tasks
    ]
    if len(tasks) > 1:
        sections.append(tables.across_tasks(comparison.rows(), notes))
    page = "\n\n".join([*sections, *map(tables.escaped, left_out)]) + "\n"
    seeds = [summary.run_row(v, run, scores[v.task]) for v in variants for run in v.runs]

    out = Path(args.out).expanduser().resolve()
    if not out.is_dir() or any(out.iterdir()):
        out = folder.new_folder(str(out.parent), out.name)
    atomic.write_text(out / "table.md", page)
    atomic.write_text(out / "table.csv", tables.comma_separated([*chain(*rows.values())]))
    atomic.write_text(out / "runs.csv", tables.comma_separated(seeds))
    atomic.write_text(out / "evaluations.csv", tables.comma_separated(evaluations.rows(variants)))
    figure.draw(tasks, scores, args.clock, out)
    if compares:
        atomic.write_text(out / "across_tasks.csv", tables.comma_separated(comparison.rows()))
        across_tasks.draw(
            comparison, list(dict.fromkeys(v.label for v in chain(*tasks.values()))), out
        )
    say(f"{page}\nWrote the figures and tables to {out}")


def main() -> int:
    return command.exit_status(partial(report, sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
