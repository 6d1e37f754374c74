"""What several test files do."""

import csv
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from agents.records.checkpoint import reading_checkpoint

ROOT = Path(__file__).resolve().parents[1]
TINY = "-env toy_envs:Reach-v0 -layer_size 16 -bs 7 --learning_starts 20 -frames 60 -repm 1000"
EVERYTHING = "-per 1 -ere 1 -munchausen 1 -d2rl 1 -dist 1 -n_step 3 --ere_min 10 --quantiles 5"
REFINED = (
    f"{EVERYTHING} --normalize --reward_scale 2 --actor_every 3 --initial_alpha 0.3 "
    "--noise_hold 9 --truncate 1 --cvar 0.6"
)
NORMALISED = "--batch_norm --unit_norm --return_scale --bins 11 --critic_size 9,12"
PREDICTING = "--rms_norm --predict 1 --return_scale --bins 11 --pessimism auto --warmup_hold 9"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "tests")}


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def faulty(fault, at=90):
    options = json.dumps({"fault": fault, "at": at})
    return f"{TINY} -env toy_envs:Faulty-v0 --env_kwargs '{options}' -frames 900 -info faulty"


def between(observations="plain", actions="plain"):
    """The flags for an env with two of toy_envs.SPACES."""
    options = json.dumps({"observations": observations, "actions": actions})
    return f"-env toy_envs:Spaces-v0 --env_kwargs '{options}'"


def simulator(name, **options):
    return f"{TINY} -env simulators:{name}-v0 --env_kwargs '{json.dumps(options)}'"


def task_env(name, **options):
    return f"{TINY} -env task_envs:{name}-v0 --env_kwargs '{json.dumps(options)}'"


def replay_rows(folder):
    return checkpoint(folder)["loop"]["trainer"]["replay"]["rows"][0]


def checkpoint(folder):
    with reading_checkpoint(Path(folder) / "checkpoint.npz") as state:
        return state


def weights(folder):
    """A digest of all weights, the temperature and the optimisers' moments."""
    arrays = checkpoint(folder)["learner"]
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def rows(folder):
    """progress.csv without its timings."""
    with (Path(folder) / "progress.csv").open() as file:
        table = list(csv.DictReader(file))
    return [{k: float(v) for k, v in row.items() if not k.endswith("_s")} for row in table]


def curves(folder):
    """Every scalar in the event files as it lies there, by tag, without the timings."""
    found = {}
    for path in sorted(Path(folder).glob("events.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value") and not value.tag.startswith("speed/"):
                    found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def start(command, script="run.py", **options):
    """Starts one of the project's scripts as a user would, with both streams in one pipe."""
    return subprocess.Popen(
        [sys.executable, str(ROOT / script), *shlex.split(command)],
        **{"env": ENVIRONMENT} | options,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def fork(command, **options):
    """Like `start`, but quicker, for what does not depend on how the interpreter begins."""
    from forked import Forked

    return Forked(shlex.split(command), ENVIRONMENT, **options)


def finish(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def read_until(process, text):
    seen = ""
    for line in process.stdout:
        seen += line
        if text in line:
            return line
    raise AssertionError(f"it ended without saying {text!r}:\n{seen}")


def children(pid):
    """All descendants. Linux only."""
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    direct = [int(child) for task in tasks for child in task.read_text().split()]
    return direct + [later for child in direct for later in children(child)]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def command_of(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def slow(*values):
    """One case of a test, which runs only with --long."""
    return pytest.param(*values, marks=pytest.mark.slow)
