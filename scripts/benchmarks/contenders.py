"""The things that get timed. Each is set up in a process of its own, and then works on request.

A contender is a function that returns `work(amount)`. Work may return facts to report.
"""

import atexit
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from threadpoolctl import threadpool_limits

from agents.config.capacity import usable_cores
from agents.config.flags import parse_command_line
from agents.ipc.stop import Stop

Work = Callable[[int], dict[str, float] | None]
WARM_UP = 1000  # frames of random actions, for every contender


def sackit(flags: str, rows: int = 0, split: bool = False) -> Work:
    """The loop that run.py builds from `flags`, with `rows` more rows in its replay."""
    import run

    stack = ExitStack()
    atexit.register(stack.close)
    given = parse_command_line(["-frames", "1e7", *flags.split()])
    supervisor: Any = run.session.build_supervisor(run, stack, given, Stop())
    loop = supervisor.loop
    advance(supervisor, WARM_UP)
    if rows:
        fill(loop.trainer.replay, rows)
    seconds: Counter[str] = Counter()
    if split:
        for owner, method, part in [
            (loop.rollout, "choose", "acting"),
            (loop.collector, "send", "env"),
            (loop.rollout, "step_ahead", "env"),
            (loop.trainer, "store", "sampling"),
            (loop.trainer.replay, "sample", "sampling"),
            (loop.trainer.replay, "update_priorities", "sampling"),
        ]:
            setattr(owner, method, timed(getattr(owner, method), seconds, part))
        loop.trainer.cycle = [timed(update, seconds, "update") for update in loop.trainer.cycle]

    def work(frames: int) -> dict[str, float]:
        seconds.clear()
        before = loop.frames
        advance(supervisor, frames)
        facts = {"amount": loop.frames - before}
        settings = supervisor.settings
        cycle = loop.trainer.cycle if hasattr(loop, "trainer") else []
        if cycle and settings.device == "cpu" and all(hasattr(tape, "program") for tape in cycle):
            of_update = statistics.fmean(tape.program.flops() for tape in cycle)
            facts["flops"] = of_update * settings.updates / settings.worker  # in a frame
        return facts | {part: total / frames for part, total in seconds.items()}

    return work


class Idle:
    """A batched simulator that does nothing, with Walker2d's sizes and 1,000 steps an episode."""

    single_observation_space, single_action_space = Box(-9, 9, (17,)), Box(-1, 1, (6,))

    def __init__(self, num_envs: int) -> None:
        self.num_envs, self.times = num_envs, np.arange(num_envs)
        self.seen = np.random.default_rng(0).standard_normal((num_envs, 17), np.float32)

    def reset(self, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        return self.seen, {}

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        self.times += 1
        ended = self.times % 1000 == 0
        return self.seen, self.seen[:, 0], ended & False, ended, {"final_obs": self.seen}


def collecting(flags: str) -> Work:
    """The loop before it learns, with the time that it adds to a batched simulator's own."""
    import gymnasium

    import run

    gymnasium.register("Idle-v0", Idle)  # type: ignore[arg-type]
    words = f"{flags} -frames 1e9 --learning_starts 1e9 --eval_runs 0".split()
    stack, seconds = ExitStack(), Counter[str]()
    supervisor: Any = run.session.build_supervisor(run, stack, parse_command_line(words), Stop())
    loop, env = supervisor.loop, supervisor.evaluator.group.simulator.env
    env.step = timed(env.step, seconds, "own")

    def work(frames: int, stack: ExitStack = stack) -> dict[str, float]:
        seconds.clear()
        before, start = loop.frames, time.perf_counter()
        while loop.frames < before + frames:
            loop.step(0.0)
            loop.trainer.replay.admit_new_rows()  # which PER would do as it samples
        added, amount = time.perf_counter() - start - seconds["own"], loop.frames - before
        loop.episodes.clear()
        return {"amount": amount, "added": added / amount, "own": seconds["own"] / amount}

    return work


def acting(env: str, width: int) -> Work:
    """A loaded policy's action for one observation."""
    import gymnasium

    import run

    with tempfile.TemporaryDirectory() as runs:
        folder = run.train(env=env, layer_size=width, frames=0, learning_starts=0, runs_dir=runs)
        policy = run.load_policy(folder)
    return repeating(partial(policy.act, gymnasium.make(env).reset(seed=0)[0]))


def repeating(call: Callable[[], object]) -> Work:
    def work(count: int) -> None:
        for _ in range(count):
            call()

    return work


def checkout(folder: str, flags: str) -> Work:
    """`sackit` from another checkout of this project."""
    program = (
        "import json, sys; from scripts.benchmarks.contenders import sackit\n"
        "work = sackit(sys.argv[1])\n"
        "for line in sys.stdin: print(json.dumps(work(int(line))), flush=True)"
    )
    other = subprocess.Popen(
        [sys.executable, "-c", program, flags], cwd=folder, text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
    )  # fmt: skip

    def work(frames: int) -> dict[str, float]:
        assert other.stdout
        print(frames, file=other.stdin, flush=True)
        return json.loads(next(line for line in other.stdout if line.startswith("{")))

    return work


def intake(flags: str) -> Work:
    """Like `sackit`, with the CPU time that this process spends per frame."""
    train = sackit(flags)

    def work(frames: int) -> dict[str, float]:
        start = time.process_time()
        train(frames)
        return {"cpu_seconds": (time.process_time() - start) / frames}

    return work


def advance(supervisor: Any, frames: int) -> None:
    from agents.train.sync import Stretch

    until = supervisor.loop.frames + frames
    supervisor.loop.advance(Stretch(until, until, supervisor.schedule, supervisor.stop))


def timed(call: Callable[..., Any], seconds: Any, part: str) -> Callable[..., Any]:
    def timed_call(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = call(*args, **kwargs)
        seconds[part] += time.perf_counter() - start
        return result

    return timed_call


def fill(replay: Any, rows: int) -> None:
    """Repeats the stored rows until there are `rows`, with priorities that vary."""
    ring = getattr(replay, "replay", replay)
    stored = len(ring)
    for start in range(stored, rows, stored):
        ring.rows[start : start + stored] = ring.rows[: min(stored, rows - start)]
    ring.added = rows
    for indices in np.array_split(np.arange(rows), 1 + rows // 50_000):
        ring.update_priorities(indices, ring.rng.exponential(size=len(indices)))


def matmul(library: str, size: int) -> Work:
    """The amount is in GFLOP, so the rate is GFLOP/s."""
    operands = np.random.default_rng(0).standard_normal((3, 2, size, size), np.float32)
    threadpool_limits(usable_cores())  # numpy started its threads before the cores were limited
    multiply: Callable[[], object] = partial(np.matmul, *operands)
    if library != "numpy":
        import torch

        from agents.tuned.tape import Tape

        left, right, out = torch.from_numpy(operands)
        multiply = partial(torch.bmm, left, right, out=out)
        if library == "sackit":
            multiply = Tape(lambda: left @ right, None, usable_cores())
    each = 4 * size**3 / 1e9

    def work(gflop: int) -> dict[str, float]:
        count = 1 + int(gflop / each)
        for _ in range(count):
            multiply()
        return {"amount": count * each}

    return work


def resident_bytes(field: str = "VmRSS") -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))


def replay(rows: int) -> Work:
    """PER alone on a full ring of HalfCheetah's rows: add one, sample 256, set their priorities."""
    from agents.api import native_sum_tree
    from buffers import PrioritizedReplay

    rng = np.random.default_rng(0)
    observation, action = np.ones(26, np.float32), np.ones(6, np.float32)
    errors = rng.exponential(size=256)
    native_sum_tree(rows)  # so that loading the compiler does not count
    before = resident_bytes()
    buffer: Any = PrioritizedReplay(rows, 26, 6, rng)
    buffer.tree = native_sum_tree(rows)
    for _ in range(WARM_UP):
        buffer.add(observation, action, 1.0, observation, 0.99)
    fill(buffer, rows)
    tree = 9 * rows

    def work(steps: int) -> dict[str, float]:
        for _ in range(steps):
            buffer.add(observation, action, 1.0, observation, 0.99)
            buffer.update_priorities(buffer.sample(256).indices, errors)
        return {"memory": (resident_bytes() - before - tree) / (rows * 60 * 4)}

    return work


def checkpoints(flags: str, rows: int) -> Work:
    """The amount is in checkpoints of a run whose replay holds `rows` rows."""
    import tempfile
    from pathlib import Path

    import run
    from agents.records.checkpoint import save_checkpoint

    stack, folder = ExitStack(), tempfile.TemporaryDirectory()
    given = parse_command_line(flags.split())
    supervisor: Any = run.session.build_supervisor(run, stack, given, Stop())
    advance(supervisor, WARM_UP + 10)
    fill(supervisor.loop.trainer.replay, rows)
    before = resident_bytes("VmHWM")

    def work(count: int, stack: ExitStack = stack) -> dict[str, float]:
        for _ in range(count):
            save_checkpoint(
                Path(folder.name, "checkpoint.npz"), supervisor.state(Path(folder.name))
            )
        return {"memory": resident_bytes("VmHWM") / before}

    return work


def frames(steps: int) -> Work:
    """Fills a replay with stacks of noise, which share frames only as a real env's would."""
    import tempfile
    from pathlib import Path

    import run
    from agents.records.checkpoint import save_checkpoint

    space, rng = Box(0, 255, (3, 84, 84, 3), np.uint8), np.random.default_rng(0)
    task = run.api.Task.of("", space, Box(-1, 1, (1,)), shaping={"frame_stack": 3})
    buffer = run.whole_replay(run.api.Settings(replay_memory=steps, per=True), task)
    before, size = resident_bytes(), 84 * 84 * 3
    stack = rng.integers(0, 256, 3 * size, np.uint8)
    for _ in range(steps):
        following = np.concatenate([stack[size:], rng.integers(0, 256, size, np.uint8)])
        buffer.add(stack, 0, 0.0, following, 0.99)
        stack = following
    stored = resident_bytes() - before
    with tempfile.TemporaryDirectory() as folder:
        save_checkpoint(Path(folder, "checkpoint.npz"), buffer.state())
    return lambda _: {"stored": stored, "peak": resident_bytes("VmHWM") - before}
