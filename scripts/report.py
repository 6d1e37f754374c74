"""Compares runs: learning curves with intervals over seeds, and a table.

    python scripts/report.py runs/replay --score -200

Runs are grouped by the flags that differ. The output is curves.png, curves.svg, table.md,
table.csv, runs.csv with a row per seed, and evaluations.csv with all of them. It needs matplotlib.
"""

import math
import sys
from argparse import Namespace
from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from scripts.project import UserError, atomic, command, flags, folder, import_extra, say, values
    from scripts.reporting import evaluations, figure, runs, summary, tables
else:
    from .project import UserError, atomic, command, flags, folder, import_extra, say, values
    from .reporting import evaluations, figure, runs, summary, tables


def env_and_score(text: str) -> tuple[str, float]:
    env, _, score = text.rpartition("=")
    return env, values.number(-math.inf)(score)


def gather(args: Namespace, left_out: list[str]) -> list[runs.Variant]:
    variants = [v for path in args.beside for v in evaluations.read(path.expanduser())]
    if args.runs or not variants:
        places = [Path(place).expanduser() for place in args.runs]
        own = runs.group(runs.find_runs(places, f"{args.clock}_s", left_out), left_out)
        tasks = {variant.task for variant in own}
        variants = own + [variant for variant in variants if variant.task in tasks]
        if args.beside and len(variants) == len(own):
            raise UserError(f"--beside has no row on {', '.join(sorted(tasks))}. Check its envs.")
    for (task, label), count in Counter((v.task, v.label) for v in variants).items():
        if count > 1:
            raise UserError(f"There are {count} sets of {label} on {task}. Rename one in its CSV.")
    if args.at is not None:
        variants = [cut for variant in variants if (cut := variant.until(args.at)).runs]
    if not variants:
        raise UserError(f"No evaluation is as early as frame {args.at:,}. Raise --at.")
    return variants


def report(argv: list[str]) -> None:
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
    args = parser.only(argv)
    import_extra("matplotlib", "The report", "matplotlib")
    left_out: list[str] = []
    variants = gather(args, left_out)
    tasks = {v.task: [other for other in variants if other.task == v.task] for v in variants}
    envs, wanted = {v.task: v.runs[0].settings.env for v in variants}, dict(args.score or [])
    for env in wanted.keys() - {"", *envs.values()}:
        raise UserError(f"--score names {env}. The runs are on: {', '.join(set(envs.values()))}.")
    scores = {task: wanted.get(envs[task], wanted.get("")) for task in tasks}

    rows = {task: [summary.variant_row(v, scores[task]) for v in tasks[task]] for task in tasks}
    sections = [
        tables.markdown(task, rows[task], summary.cautions(tasks[task], scores[task]))
        for task in tasks
    ]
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
    say(f"{page}\nWrote curves.png, curves.svg, table.md and three CSV files to {out}")


def main() -> int:
    return command.exit_status(partial(report, sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
