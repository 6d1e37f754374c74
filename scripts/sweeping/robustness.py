"""A sweep with --saved_model: evaluates stored policies over a grid, and trains nothing."""

import statistics
from pathlib import Path
from typing import Any

from ..project import UserError, atomic, flags, folder, load_run, say, secrets
from ..reporting import tables
from .grid import Given, combinations

EPISODES = 20  # unless -eval_runs is given


def evaluated(typed: Given) -> dict[str, Any]:
    options = {"eval_runs": EPISODES} | typed | {"quiet": True}
    returns = load_run().evaluate(options.pop("saved_model"), **options)
    spread = {"std": statistics.pstdev(returns), "worst": min(returns)}
    return {"episodes": len(returns), "mean": statistics.fmean(returns)} | spread


def tabulate(argv: list[str], runs_dir: str, name: str) -> Path:
    """Returns the file that holds the table."""
    grid = combinations(argv)
    for flag in ("plot", "video", "record", "export"):
        if any(flag in typed for typed in grid):
            raise UserError(f"A sweep cannot use --{flag}. Leave the flag out.")
    given = dict.fromkeys(flag for typed in grid for flag in typed)
    varying = [f for f in given if any(typed.get(f) != grid[0].get(f) for typed in grid)]
    rows = []
    for typed in grid:
        public = secrets.without_secrets(typed)
        cells = {flag: flags.shown(public[flag]) if flag in typed else "" for flag in varying}
        rows.append(cells | evaluated({"runs_dir": runs_dir} | typed))
    path = folder.new_folder(runs_dir, name) / "robustness.csv"
    atomic.write_text(path, tables.comma_separated(rows))
    say(tables.plain_markdown(rows))
    return path
