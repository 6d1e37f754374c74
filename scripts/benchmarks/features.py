"""The suites that time every feature, at a small size and at a large one."""

import csv
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agents.config.capacity import usable_cores
from agents.config.flags import parse_command_line
from agents.errors import UserError

from ..project import ROOT
from .race import Entry, Race, column, ratios
from .suites import PENDULUM, lacks, products, sackit

RELEASE = "ebd41f9"
SMALL = f"-env {PENDULUM} -layer_size 64 -bs 100"
LARGE = "-env AntBulletEnv-v0 -layer_size 400 -bs 200"  # no kernel was tuned to these sizes
AT_BOTH_SIZES = {
    "plain SAC": "",
    "PER and ERE": "-per 1 -ere 1",
    "Munchausen and 3 steps": "-munchausen 1 -n_step 3",
    "D2RL": "-d2rl 1",
    "IQN": "-dist 1",
    "BatchNorm": "--batch_norm",
    "8 envs": "-w 8 --vector sync",
}
# What --preset fast stood for in that release, so that both sides do the same work.
FAST = (
    "--normalize --return_scale --rms_norm --bins 64 --pessimism auto --actor_every 2 "
    "--lr_decay 0.2 --initial_alpha 0.01 --min_alpha 1e-4"
)
SMALL_FAST = f"-env {PENDULUM} {FAST} --predict 1 -layer_size 64 --critic_size 64,64,64 -bs 128"
LARGE_FAST = (
    f"-env HalfCheetah-v4 {FAST} --predict 1 -layer_size 128 --critic_size 192,192,192 -bs 128"
)
# With 8 updates for each frame, drawing the picture takes little of the time.
PIXELS = f"-env {PENDULUM} {FAST} -layer_size 128 --critic_size 128,128,128 -bs 32 --updates 8"
CASES = {
    f"{name}, {size}": f"{sizes} {flags}"
    for name, flags in AT_BOTH_SIZES.items()
    for size, sizes in {"small": SMALL, "large": LARGE}.items()
} | {
    "discrete actions, small": f"{SMALL} -env CartPole-v1",
    "discrete actions, large": f"{LARGE} -env Acrobot-v1",
    "the flags of fast, small": f"{SMALL_FAST} -n_step 3",
    "the flags of fast, large": LARGE_FAST,
    "a memory, small": f"{SMALL_FAST} --recurrent 64",
    "a memory, large": f"{LARGE_FAST} --recurrent 160 --sequence 100",
    "pixels, small": f"{PIXELS} --pixels 48 --frame_stack 2",
    "pixels, large": f"{PIXELS} --pixels 84 --frame_stack 3",
    "pixels with drq": f"{PIXELS} --pixels 84 --frame_stack 3 --encoder drq --updates 1",
}
IN_BF16 = {"Pendulum at 2x256": f"-env {PENDULUM}", "the flags of fast, large": LARGE_FAST}
NEEDED = {"mujoco": '"gymnasium[mujoco]"', "pygame": '"gymnasium[classic-control]"'}
UPDATES = 1000


@contextmanager
def earlier_release() -> Iterator[str]:
    """Yields a folder that holds it."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "archive", RELEASE, "-o", f"{folder}/old.tar"]
        if subprocess.run(command, cwd=ROOT).returncode:
            raise UserError(f"This suite needs commit {RELEASE}. Use a full clone.")
        with tarfile.open(f"{folder}/old.tar") as archive:
            archive.extractall(folder, filter="data")
        yield folder


def features(race: Race) -> None:
    """Each feature's time, its share of the CPU's limit, and its speed over an earlier release."""
    if lacks("features", NEEDED):
        return
    limit = max(max(column(laps)) for laps in race.run(products(cores=1)).values())
    race.report("One core", "its best rate for products", [limit], "GFLOP/s")
    with earlier_release() as folder:
        for title, flags in CASES.items():
            one = f"{flags} --threads 1 --learning_starts 1000"
            entries = {
                "one": Entry("sackit", {"flags": one}),
                "two": Entry("sackit", {"flags": f"{one} --threads {min(2, usable_cores())}"}),
                "old": Entry("checkout", {"folder": folder, "flags": one}),
            }
            for entry in entries.values():
                entry.warm_up = 20 if "--pixels" in flags else 640
            laps = race.run(entries)
            shares = [100 * lap["rate"] * lap["flops"] / (1e9 * limit) for lap in laps["one"]]
            race.report(title, "one thread", [1e6 / r for r in column(laps["one"])], "µs/frame")
            race.report(title, "  its products' share of that rate", shares, "%")
            race.report(title, f"  its speed over {RELEASE}", ratios(laps["one"], laps["old"]), "x")
            race.report(title, "two threads over one", ratios(laps["two"], laps["one"]), "x")


def bfloat16(race: Race) -> None:
    """--precision bf16 over float32, on one thread."""
    if lacks("bfloat16", NEEDED):
        return
    for title, flags in IN_BF16.items():
        one = f"{flags} --threads 1 --learning_starts 1000"
        laps = race.run({kind: sackit(f"{one} --precision {kind}") for kind in ("bf16", "float32")})
        race.report("bfloat16 over float32", title, ratios(*laps.values()), "x")


def interfaces(race: Race) -> None:
    """1,000 updates of each feature as a command and from Python, and beside --tuned 0."""
    if lacks("interfaces", NEEDED):
        return
    for title, flags in (
        CASES | {"a long memory": f"{SMALL} --recurrent 64 --sequence 640"}
    ).items():
        given = parse_command_line(flags.split())
        steps = round(UPDATES / given.get("updates", 1))
        frames = 200 + steps * given.get("worker", 1)
        flags = f"{flags} --threads 1 --learning_starts 200 -frames {frames} --eval_max_steps 1"
        whole, training = as_a_command(flags)
        race.report(title, "the command, with an empty cache", [whole], "s")
        race.report(title, "  of which it trains and compiles for", [training], "s")
        compiled = from_python(flags, training)
        plain = from_python(f"{flags} --tuned 0", training)
        race.report(title, "sackit.train", [1000 * compiled], "ms/update")
        race.report(title, "the command over --tuned 0", [plain * UPDATES / training], "x")


def as_a_command(flags: str) -> tuple[float, float]:
    """Returns the seconds of the whole command, and those of its training."""
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, str(Path(ROOT, "run.py")), *flags.split()]
        words += ["--runs_dir", folder, "-info", "timed"]
        environment = os.environ | {"SACKIT_CACHE": folder}
        start = time.perf_counter()
        subprocess.run(words, env=environment, check=True, capture_output=True)
        whole = time.perf_counter() - start
        with Path(folder, "timed", "progress.csv").open() as file:
            return whole, float(list(csv.DictReader(file))[-1]["train_s"])


def from_python(flags: str, seconds: float) -> float:
    """Returns the seconds per update of a run that is stopped after about that long."""
    import run

    rows = []

    def is_time_up(row: dict[str, float]) -> bool:
        rows.append(row)
        return row["train_s"] >= seconds and row["updates"] > 0

    given = parse_command_line(f"{flags} --eval_every 40 --quiet".split())
    with tempfile.TemporaryDirectory() as folder:
        run.train(**given, runs_dir=folder, callback=is_time_up)
    before = [row for row in rows if not row["updates"]][-1]
    return (rows[-1]["train_s"] - before["train_s"]) / rows[-1]["updates"]
