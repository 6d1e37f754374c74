"""Runs a grid of flags, envs and seeds, as many at once as there are cores.

    python scripts/sweep.py -info replay -env Pendulum-v1 -per 0 1 -ere 0 1 -seed 0 1 2

Give any of run.py's flags several values, and every combination runs. For a list instead of a
grid, use --variants with a word per variant: --variants plain per per,ere n_step=3

Start the same command again to skip the finished runs and resume the rest. Several jobs may work on
one sweep at once. With --saved_model it trains nothing, and tabulates that policy's returns:

    python scripts/sweep.py --saved_model runs/NAME --env_kwargs g=8 g=10 g=12
"""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from scripts import project
    from scripts.sweeping import dispatch, grid, on_ray, robustness
else:
    from . import project
    from .sweeping import dispatch, grid, on_ray, robustness


def sweep(argv: list[str]) -> int:
    values, say = project.values, project.say
    parser = project.flags.ScriptParser("sweep.py [flags] [run.py's flags]", __doc__)
    parser.add("-info", parse=values.run_name, help="the sweep's folder (default: sweep)")
    parser.add("--runs_dir", parse=values.name, default="runs", help="where that folder goes")
    parser.add("--jobs", parse=values.count(1), help="runs at once (default: one per core)")
    parser.add("--ray_address", parse=values.name, help="run on this Ray cluster")
    args, rest = parser.split(argv)
    if any("saved_model" in typed for typed in grid.combinations(rest)):
        say(f"Wrote {robustness.tabulate(rest, args.runs_dir, args.info or 'robustness')}")
        return 0
    cells = grid.expand(rest)
    if args.ray_address:
        on_ray.check([settings for _, settings in cells])
    with ExitStack() as stack:
        stop, cores, ray = stack.enter_context(project.Stop()), project.usable_cores(), None
        if args.ray_address:
            ray = stack.enter_context(project.connected(args.ray_address))
            cores = int(ray.cluster_resources().get("CPU", 0))
        folder = project.folder.new_folder(args.runs_dir, args.info or "sweep", reuse=True)
        claims = project.folder.new_folder(str(folder), grid.CLAIMS, reuse=True)
        with project.folder.locked(claims / ".lock", timeout=-1):
            runs = grid.place(cells, folder)
        widest = max(run.cores for run in runs)
        if ray and widest > cores:
            say(f"Waiting for a node with {widest} CPUs. The cluster has {cores}.")
        if ray and any(run.gpus for run in runs) and not ray.cluster_resources().get("GPU"):
            say("Waiting for a node with a GPU. The cluster has none.")
        at_once = args.jobs or max(1, cores // widest)
        unfinished = [run for run in runs if not project.has_finished(run.folder, run.settings)]
        say(
            f"{len(runs)} runs in {folder}: {len(runs) - len(unfinished)} finished, "
            f"{len(unfinished)} to do, {at_once} at a time."
        )

        def start(run: grid.PlannedRun) -> dispatch.Job:
            if ray:
                return on_ray.RayJob(ray, run, dispatch.log_of(run))
            return dispatch.LocalJob(run.command(), dispatch.log_of(run))

        failed = dispatch.work_through(unfinished, start, at_once, stop)
    if stop.signal:
        say("Stopped. The same command continues the sweep.")
        return 128 + stop.signal
    if failed:
        raise project.RunError(
            f"{failed} of {len(runs)} runs failed. The same command tries again."
        )
    report = "sackit-report" if __package__ == "sackit.scripts" else "python scripts/report.py"
    say(f"Done. To compare the runs: {report} {project.quoted(folder)}")
    return 0


def main() -> int:
    return project.command.exit_status(partial(sweep, sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
