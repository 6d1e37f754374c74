"""The suite for what compiling and starting cost."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from agents.config.flags import parse_command_line
from agents.ipc.child import Child
from agents.ipc.stop import Stop
from agents.ipc.wire import Channel

from ..project import ROOT
from .contenders import advance
from .race import Race
from .suites import PENDULUM

CASES = {
    "Pendulum, 2x64": f"-env {PENDULUM} -layer_size 64 -bs 100",
    "Pendulum, 2x256": f"-env {PENDULUM}",
}


def first_calls(channel: Channel) -> None:
    """Sends the seconds of the calls in which acting, evaluating and updating are compiled."""
    import run

    gc.freeze()  # as run.py does when it is the command
    order = channel.receive()
    os.environ["SACKIT_CACHE"] = order["cache"]
    words = f"{order['flags']} --learning_starts 100 --eval_max_steps 1".split()
    with ExitStack() as stack:
        supervisor = run.session.build_supervisor(run, stack, parse_command_line(words), Stop())
        advance(supervisor, 100)
        start = time.perf_counter()
        supervisor.evaluator()
        advance(supervisor, 2)
        channel.send(time.perf_counter() - start)


def start_up(race: Race) -> None:
    """Compiling with an empty and a full cache, and whole commands with their start-up."""

    def compiling(flags: str, cache: str) -> float:
        child = Child(first_calls)
        try:
            child.channel.send({"flags": flags, "cache": cache})
            return child.channel.receive()
        finally:
            child.close()

    def command(flags: str, cache: str) -> float:
        words = [sys.executable, str(Path(ROOT, "run.py")), *flags.split(), "--runs_dir", cache]
        start = time.perf_counter()
        subprocess.run(
            words, env=os.environ | {"SACKIT_CACHE": cache}, check=True, capture_output=True
        )
        return time.perf_counter() - start

    whole = ["-env Pendulum-v1 -frames 0", "-env Pendulum-v1 --preset fast -frames 8000"]
    cases = [(f"Compiling: {title}", compiling, flags) for title, flags in CASES.items()]
    for title, measure, flags in cases + [(f"run.py {flags}", command, flags) for flags in whole]:
        pairs = []
        for _ in range(-(-race.repeats // 4)):
            with tempfile.TemporaryDirectory() as cache:
                pairs.append((measure(flags, cache), measure(flags, cache)))
        for name, seconds in zip(("empty cache", "cached"), zip(*pairs, strict=True), strict=True):
            race.report(title, name, list(seconds), "s")
