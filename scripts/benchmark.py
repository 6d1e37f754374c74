"""Times sackit against its peers, its limit and itself. Run it on an idle Linux machine.

    python scripts/benchmark.py peers add_ons --save new.json --against old.json

Contenders take short turns, and each figure is the median of the turns, with their quartiles.
"""

import json
import platform
import sys
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from agents import command
from agents.config import flags, values
from agents.config.capacity import usable_cores
from agents.errors import UserError
from agents.records.atomic import refuse_to_overwrite, write_text
from scripts.benchmarks.compiling import start_up
from scripts.benchmarks.features import bfloat16, features, interfaces
from scripts.benchmarks.live import acting, realtime, waits
from scripts.benchmarks.plants import guises, linear, plants, simulated
from scripts.benchmarks.preset import cost, preset
from scripts.benchmarks.race import Race
from scripts.benchmarks.rigs import delays, smoothness, takeover
from scripts.benchmarks.scaling import actors, hogwild, remote
from scripts.benchmarks.suites import add_ons, batched, checkpoints, peers, replay, sharing
from scripts.benchmarks.tasks import demos, frames, goals, pixels
from scripts.benchmarks.troubles import troubles

ALL = (
    peers,
    preset,
    cost,
    features,
    interfaces,
    bfloat16,
    acting,
    start_up,
    add_ons,
    replay,
    batched,
    sharing,
    checkpoints,
    pixels,
    frames,
    goals,
    demos,
    hogwild,
    actors,
    remote,
)
# These train for long, and so run only when they are named.
ON_REQUEST = (
    plants,
    linear,
    simulated,
    guises,
    takeover,
    delays,
    smoothness,
    troubles,
    waits,
    realtime,
)
SUITES = {suite.__name__: suite for suite in ALL + ON_REQUEST}


def describe_machine() -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    packages = ("torch", "numpy", "stable-baselines3", "sbx-rl", "jax", "rltools")
    return {"cpu": names[0] if names else platform.processor(), "cores": usable_cores()} | {
        name: found.version for name in packages for found in metadata.distributions(name=name)
    }


def saved_results(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())["results"])
    except (OSError, ValueError, LookupError, TypeError):
        raise UserError(f"{path} holds no results. Give a file that --save wrote.") from None


def benchmark(argv: list[str]) -> None:
    listing = "\n".join(f"  {name:<12} {suite.__doc__}" for name, suite in SUITES.items())
    parser = flags.ScriptParser("benchmark.py [SUITE ...] [flags]", f"{__doc__}\n{listing}")
    parser.add(
        "suites", parse=values.choice(*SUITES), nargs="*", help="(default: all that measure speed)"
    )
    parser.add("--repeats", parse=values.count(1), default=21, help="turns of each contender")
    parser.add("--seconds", parse=values.number(0, above=True), default=0.25, help="of one turn")
    parser.add("--save", parse=Path, help="write the figures to this JSON file")
    parser.add("--against", parse=Path, help="show the change since this saved file")
    args = parser.only(argv)
    if args.save:
        refuse_to_overwrite(args.save)
    earlier = saved_results(args.against) if args.against else {}
    machine, race = describe_machine(), Race(args.repeats, args.seconds, earlier)
    print(", ".join(f"{key} {value}" for key, value in machine.items()), flush=True)
    for name in args.suites or [suite.__name__ for suite in ALL]:
        SUITES[name](race)
        if args.save:
            write_text(
                args.save, json.dumps({"machine": machine, "results": race.results}, indent=1)
            )


if __name__ == "__main__":
    sys.exit(command.exit_status(partial(benchmark, sys.argv[1:])))
