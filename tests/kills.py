"""Kills runs at random moments, resumes them, and compares them with unbroken ones. Linux only.

python tests/kills.py 200 [KIND ...]
"""

import os
import random
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

from support import EVERYTHING, TINY, curves, rows, task_env, weights

import run

KINDS = {
    "plain": TINY,
    "add-ons": f"{TINY} {EVERYTHING} -w 3",
    "pixels": f"{task_env('Blob')} --frame_stack 2 -per 1 -repm 200",
    "her": f"{task_env('Target')} --her -n_step 3 -w 2",
    "hogwild": f"{TINY} --hogwild 2",
}
OFTEN = "-eval_every 70 --checkpoint_every 50 --log_every 30"  # so that kills hit writes too


def launch(flags, seconds=None):
    """In a fork, which has torch loaded. `seconds` count from the banner. Returns the status."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        os.dup2(writing, 1)
        os._exit(run.main(shlex.split(flags)))
    os.close(writing)
    with open(reading) as output:
        for line in output:
            if seconds is not None and "updates per frame" in line:
                time.sleep(seconds)
                os.kill(pid, signal.SIGKILL)
                break
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def outcome(folder):
    return weights(folder), rows(folder), curves(folder)


def torment(kind, kills, moments):
    flags, done, attempt = f"{KINDS[kind]} {OFTEN} -frames 600", 0, 0
    assert kind == "hogwild" or launch(f"{flags} -info {kind}") == 0
    while done < kills:
        name, attempt = f"{kind}-{attempt}", attempt + 1
        command, status = f"{flags} -info {name}", None
        while status != 0:
            starting = kind == "hogwild" and not Path("runs", name, "checkpoint.npz").exists()
            longest = 8 if starting else 1.5  # its workers take seconds before their first step
            status = launch(command, moments.uniform(0, longest) if done < kills else None)
            assert status in (0, -signal.SIGKILL), f"{name} ended with status {status}"
            command, done = f"--resume {name}", done + (status != 0)
        assert rows(f"runs/{name}")[-1]["frame"] >= 600
        assert kind == "hogwild" or outcome(f"runs/{name}") == outcome(f"runs/{kind}"), name
    print(f"{kind}: {done} kills in {attempt} runs, and all resumed", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        moments, kinds = random.Random(0), sys.argv[2:] or KINDS
        for kind in kinds:
            torment(kind, int(sys.argv[1]) // len(kinds), moments)
