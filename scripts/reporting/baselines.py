"""--baseline: scores a function, such as a PID controller, on the episodes of a report's runs."""

import statistics
from dataclasses import replace

import numpy as np

from ..project import FROM_PYTHON, UserError, import_own_module, load_run
from .runs import Run, Variant

# What decides the episodes of an evaluation.
OF_THE_EPISODES = (
    "env", "env_kwargs", "wrappers", "action_repeat", "action_bound", "seed", "eval_runs",
    "eval_max_steps", "autoreset",
)  # fmt: skip


def scored(reference: str, peers: list[Variant]) -> Variant:
    """`reference` is `module:name`, of a function or of a class. `peers` are of one task."""
    module, _, name = reference.rpartition(":")
    function = getattr(import_own_module(module, "the baseline"), name, None) if module else None
    if not callable(function):
        raise UserError(f"--baseline {reference} is no function. Write it as module:function.")
    runs = {run.settings.seed: run for variant in reversed(peers) for run in variant.runs}
    frames = np.array([0, max(run.frames[-1] for run in runs.values())])
    baseline = Variant(peers[0].task, name, is_constant=True)
    for run in runs.values():
        if run.settings.env.endswith(FROM_PYTHON):
            raise UserError(
                f"{run.folder} has an env from Python, which the report cannot make. Score the "
                "baseline with run.evaluate, and give its returns with --beside."
            )
        flags = {flag: getattr(run.settings, flag) for flag in OF_THE_EPISODES}
        score = statistics.fmean(load_run().evaluate(function, quiet=True, **flags))
        settings = replace(run.settings, frames=int(frames[-1]))
        untimed = np.full(2, np.nan)
        baseline.runs.append(Run(run.folder, settings, frames, untimed, np.full(2, score), True))
    return baseline
