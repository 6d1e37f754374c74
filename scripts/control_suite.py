"""Trains on the 28 Control Suite tasks, and compares the returns with the published ones.

    python scripts/control_suite.py [easier] [hard] [TASK ...] [sweep.py's flags]

Without flags, each task gets --preset fast with seeds 0 and 1, for 200,000 env steps. The same
command goes on after a stop. It writes summary.md, evaluations.csv and the figure across_tasks into
the sweep's folder, and needs dm_control, shimmy and matplotlib.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts.project import ROOT, atomic, command, flags, import_extra, say, values
from scripts.reporting import across_tasks, aggregates, evaluations, published, runs, tables
from scripts.sweep import sweep

PUBLISHED = Path(ROOT, "docs/results/control_suite_published.csv")
SHOWN = ("SAC", "TD-MPC2", "SimbaV2-1", "SimbaV2-2", "DR.Q", "BRO-10")
TUNED_ON = (
    "cartpole-swingup_sparse", "cheetah-run", "dog-walk", "finger-turn_hard", "hopper-hop",
    "humanoid-walk", "quadruped-walk", "walker-run",
)  # fmt: skip
DEFAULTS = {
    "preset": "fast",
    "seed": "0 1",
    "action_repeat": "2",
    "frames": "100000",
    "eval_runs": "20",
    "eval_every": "50000",
}


def envs_of(variants: list[runs.Variant]) -> list[str]:
    return list(dict.fromkeys(variant.task for variant in variants))


def short_name(env: str) -> str:
    return env.removeprefix("shimmy:dm_control/").removesuffix("-v0")


def groups_of(envs: list[str]) -> dict[str, list[str]]:
    hard = [env for env in envs if short_name(env).startswith(("dog", "humanoid"))]
    return {"easier": [env for env in envs if env not in hard], "hard": hard}


def with_defaults(words: list[str]) -> list[str]:
    given = {word.lstrip("-") for word in words}
    left_open = [f"--{name} {value}" for name, value in DEFAULTS.items() if name not in given]
    return [*" ".join(left_open).split(), *words]


def budgets(ours: list[runs.Variant]) -> str:
    frames = sorted({int(run.frames[-1]) for variant in ours for run in variant.runs})
    return (
        f"These runs have {' or '.join(f'{count:,}' for count in frames)} frames. The published "
        "ones have 200,000 env steps, which are 100,000 frames with --action_repeat 2."
    )


def summarise(ours: list[runs.Variant], theirs: list[runs.Variant], folder: Path) -> None:
    best = published.best_returns(theirs)
    envs = [env for env in best if any(variant.task == env for variant in ours)]
    variants = [variant for variant in theirs if variant.label in SHOWN] + ours
    tasks = {env: [variant for variant in variants if variant.task == env] for env in envs}

    groups = groups_of(envs)
    untouched = groups_of([env for env in envs if short_name(env) not in TUNED_ON])
    groups |= {f"{name}, untouched": group for name, group in untouched.items()}
    sections = [
        published.table(name, {env: tasks[env] for env in group}, best)
        for name, group in groups.items()
        if group
    ]
    page = "\n\n".join([budgets(ours), *sections]) + "\n"
    atomic.write_text(folder / "summary.md", page)
    atomic.write_text(folder / "evaluations.csv", tables.comma_separated(evaluations.rows(ours)))
    scores = aggregates.normalised(tasks, {env: (0, best[env]) for env in envs})
    across_tasks.draw(aggregates.Comparison(scores), list(scores), folder)
    say(f"{page}\nWrote the table and the figure to {folder}")


def control_suite(argv: list[str]) -> int:
    theirs = evaluations.read(PUBLISHED)
    envs = envs_of(theirs)
    choices = groups_of(envs) | {short_name(env): [env] for env in envs}

    parser = flags.ScriptParser("control_suite.py [TASK ...] [sweep.py's flags]", __doc__)
    parser.add("tasks", parse=values.choice(*choices), nargs="*", help="easier, hard, or a task")
    parser.add("-info", parse=values.run_name, default="control_suite", help="the sweep's folder")
    parser.add("--runs_dir", parse=values.name, default="runs", help="where that folder goes")
    args, rest = parser.split(argv)
    import_extra("matplotlib", "The figure", "matplotlib")

    chosen = dict.fromkeys(env for task in args.tasks for env in choices[task]) or envs
    place = ["-info", args.info, "--runs_dir", args.runs_dir]
    status = sweep([*place, "-env", *chosen, *with_defaults(rest)])
    if status == 0:
        folder, left_out = Path(args.runs_dir, args.info).expanduser(), list[str]()
        ours = runs.group(runs.find_runs([folder], "train_s", left_out), left_out)
        for note in left_out:
            say(note)
        summarise(ours, theirs, folder)
    return status


def main() -> int:
    return command.exit_status(partial(control_suite, sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
