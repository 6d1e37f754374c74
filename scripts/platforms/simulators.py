"""Trains, resumes, plays and exports on real mjlab or ManiSkill. simulators.sh installs them."""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import run
from agents.records.checkpoint import reading_checkpoint


def whole_life(scratch: Path, frames: int, **flags: Any) -> tuple[Path, float]:
    """Returns the run's folder, and the score that its stored policy plays."""
    folder = run.train(preset="fast", frames=frames // 2, runs_dir=scratch, threads=1, **flags)
    run.train(resume=folder, frames=frames)
    returns = run.evaluate(folder, export=str(scratch / "policy.onnx"))
    assert (scratch / "policy.onnx").stat().st_size
    return folder, statistics.fmean(returns)


def mjlab(scratch: Path) -> None:
    cartpole = {"env": "mjlab:Mjlab-Cartpole-Balance", "worker": 64, "action_bound": 1}
    _, score = whole_life(scratch, 96_000, eval_runs=20, eval_every=10**6, **cartpole)
    assert score > 45, f"{score} of 50"


def mani_skill(scratch: Path) -> None:
    import sapien

    # Without Vulkan nothing can be drawn, and a state-based task needs nothing drawn.
    sapien.render.RenderMaterial = MagicMock()
    for name in dir(sapien.ActorBuilder):
        if name.startswith("add_") and "visual" in name:
            setattr(sapien.ActorBuilder, name, lambda self, *_, **__: self)

    cube = {"env": "mani_skill.envs:PickCube-v1", "env_kwargs": {"render_backend": "none"}}
    folder, _ = whole_life(scratch, 1200, **cube)
    with reading_checkpoint(folder / "checkpoint.npz") as state:
        rows = np.concatenate(state["loop"]["trainer"]["replay"]["rows"])
    seen, following, discounts = rows[:, :42], rows[:, -43:-1], rows[:, -1]
    goal = slice(26, 29)  # which only a reset moves
    assert len(rows) == 1200 and discounts.all()
    assert (seen[:, goal] == following[:, goal]).all()
    assert len(np.unique(seen[:, goal], axis=0)) == 1200 // 50
    assert (seen[1:] == following[:-1]).all(axis=1).sum() == 1200 - 1200 // 50


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        {"mjlab": mjlab, "mani_skill": mani_skill}[sys.argv[1]](Path(directory))
    print(f"{sys.argv[1]} has passed.")
