"""The suite for an NVIDIA GPU."""

import statistics
import tempfile
import threading
import time
from functools import partial

from .race import Entry, Race, column, ratios
from .suites import PENDULUM, lacks, sackit

ENVS = 4096
STEPS = 2000  # of all envs, in each half of the run
FLAGS = {
    "plain SAC": "",
    "  with --tuned 0": "--tuned 0",
    "all six add-ons": "-per 1 -ere 1 -munchausen 1 -d2rl 1 -dist 1 -n_step 3",
    "plain SAC at 2x1024": "-layer_size 1024",
}


def gpu(race: Race) -> None:
    """Frames per second on a GPU beside Stable-Baselines3, and how busy a simulator keeps it."""
    if lacks("gpu", {"stable_baselines3": "stable-baselines3", "pynvml": "nvidia-ml-py"}):
        return
    entries = {
        name: sackit(f"-env {PENDULUM} --device cuda {flags}") for name, flags in FLAGS.items()
    }
    sizes = {"env": PENDULUM, "width": 256, "batch": 256, "device": "cuda"}
    laps = race.run(entries | {"Stable-Baselines3": Entry("stable_baselines", sizes, warm_up=96)})
    title = f"{PENDULUM} on a GPU"
    for name, own in laps.items():
        race.report(title, name, column(own), "frames/s")
    ratio = ratios(laps["plain SAC"], laps["Stable-Baselines3"])
    race.report(title, "  plain SAC over Stable-Baselines3", ratio, "x")
    simulator(race)


def simulator(race: Race) -> None:
    """Times the second half of a whole run, with its logs, checkpoints and last evaluation."""
    import torch

    import run
    from scripts.gpu.envs import Pendulums

    evaluations: list[tuple[float, float]] = []  # the time of each, and its return
    busy: list[float] = []
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(0.1):
            if len(evaluations) == 2:
                busy.append(torch.cuda.utilization())

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as runs:
        run.train(
            env=partial(Pendulums, device="cuda"), worker=ENVS, preset="fast", device="cuda",
            frames=2 * STEPS * ENVS, eval_every=STEPS * ENVS, eval_runs=256, runs_dir=runs,
            callback=lambda row: evaluations.append((time.perf_counter(), row["eval_return"])),
            quiet=True,
        )  # fmt: skip
    is_over.set()
    (start, _), (end, score) = evaluations[1:]
    title = f"{ENVS} pendulums in tensors, with --preset fast"
    race.report(title, "speed", [STEPS * ENVS / (end - start)], "frames/s")
    race.report(title, "the GPU is busy", [statistics.fmean(busy)], "%")
    race.report(title, "return", [score], "")
