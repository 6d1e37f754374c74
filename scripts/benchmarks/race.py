"""Times contenders in turns, so that the machine's drift hits them all alike."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agents.config.capacity import usable_cores
from agents.errors import RunError
from agents.ipc.child import Child
from agents.ipc.wire import Channel

from . import contenders, rivals

Laps = list[dict[str, float]]


@dataclass
class Entry:
    kind: str  # a function of contenders.py or rivals.py
    options: dict[str, Any]
    cores: int | None = None  # all
    copies: int = 1  # that work at the same moment
    warm_up: int = 320  # work before the timing starts, and what sizes a lap


@dataclass
class Race:
    repeats: int
    lap_seconds: float
    earlier: dict[str, Any]
    results: dict[str, Any] = field(default_factory=dict)

    def run(self, entries: dict[str, Entry], stretch: int = 1) -> dict[str, Laps]:
        """`stretch` makes the laps that much longer, and fewer."""
        laps: dict[str, Laps] = {name: [] for name in entries}
        with ExitStack() as stack:
            children: dict[str, list[Child]] = {name: [] for name in entries}
            amounts = {}
            for name, entry in entries.items():
                for _ in range(entry.copies):
                    child = Child(serve, entry.cores or usable_cores())
                    stack.callback(child.close)
                    child.channel.send(vars(entry))
                    children[name].append(child)
                lap(name, children[name], entry.warm_up // 2 + 1)  # compiles
                rate = lap(name, children[name], entry.warm_up // 2 + 1)["rate"]
                amounts[name] = max(1, round(rate * self.lap_seconds * stretch))
            for _ in range(-(-self.repeats // stretch)):
                for name in entries:
                    time.sleep(0.15)  # the threads of the last one stop spinning
                    laps[name].append(lap(name, children[name], amounts[name]))
        return laps

    def report(self, title: str, name: str, values: list[float], unit: str) -> None:
        """Prints and keeps one figure: median, quartiles, and the change since `earlier`."""
        if title not in self.results:
            print(f"\n{title}")
        low, median, high = quartiles(values)
        self.results.setdefault(title, {})[name] = {
            "median": median,
            "values": values,
            "unit": unit,
        }
        line = f"  {name:<52}{median:>9.4g} {unit:<9} ({low:.4g} to {high:.4g})"
        if before := self.earlier.get(title, {}).get(name):
            low_before, _, high_before = quartiles(before["values"])
            apart = low > high_before or high < low_before
            line += f"  {median / before['median'] - 1:+.1%}"
            if apart:
                line += ", and the quartiles do not overlap"
        print(line, flush=True)


def quartiles(values: list[float]) -> list[float]:
    return np.quantile(values, [0.25, 0.5, 0.75]).tolist()


def lap(name: str, children: list[Child], amount: int) -> dict[str, float]:
    """Of several copies, the slowest counts."""
    try:
        for child in children:
            child.channel.send(amount)
        return min((child.channel.receive() for child in children), key=lambda facts: facts["rate"])
    except OSError:
        raise RunError(f"{name} failed; its error is above.") from None


def column(laps: Laps, fact: str = "rate") -> list[float]:
    return [facts[fact] for facts in laps]


def ratios(above: Laps, below: Laps) -> list[float]:
    """Of rates, round by round."""
    return [a["rate"] / b["rate"] for a, b in zip(above, below, strict=True)]


def serve(channel: Channel) -> None:
    order = channel.receive()
    if order["cores"] and hasattr(os, "sched_setaffinity"):  # JAX has no other limit on threads
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: order["cores"]])
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    work = (vars(contenders) | vars(rivals))[order["kind"]](**order["options"])
    while True:
        amount = channel.receive()
        start = time.perf_counter()
        facts = {"amount": amount} | (work(amount) or {})
        channel.send(facts | {"rate": facts["amount"] / (time.perf_counter() - start)})
