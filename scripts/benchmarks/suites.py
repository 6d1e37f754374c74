"""What is compared with what."""

import statistics
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from agents.config.capacity import usable_cores

from .race import Entry, Laps, Race, column, ratios

PENDULUM, CHEETAH, HUMANOID = "Pendulum-v1", "HalfCheetahBulletEnv-v0", "HumanoidBulletEnv-v0"
CASES = [(PENDULUM, 256, 256), (CHEETAH, 256, 256), (PENDULUM, 64, 100)]
# Name: module, what installs it, contender, and that contender's own options.
PEERS: dict[str, tuple[str, str, str, dict[str, Any]]] = {
    "Stable-Baselines3": ("stable_baselines3", "stable-baselines3", "stable_baselines", {}),
    "SBX": ("sbx", "sbx-rl", "stable_baselines", {"jax": True}),
    "SBX, 8 updates per call": ("sbx", "sbx-rl", "stable_baselines", {"jax": True, "chunk": 8}),
    "RLtools": ("rltools", '"rltools[mkl]"', "rltools", {}),
}


def sackit(flags: str, **options: Any) -> Entry:
    return Entry("sackit", {"flags": flags} | options)


def lacks(suite: str, packages: dict[str, str]) -> bool:
    """`packages` say what installs each module."""
    missing = [package for module, package in packages.items() if not find_spec(module)]
    if missing:
        print(f"The {suite} suite is left out. To include it, run: pip install {' '.join(missing)}")
    return bool(missing)


def fastest(laps: dict[str, Laps], prefix: str) -> str:
    names = [name for name in laps if name.startswith(prefix)]
    return max(names, key=lambda name: statistics.median(column(laps[name])))


def products(cores: int) -> dict[str, Entry]:
    """The fastest of these stands for the CPU's limit. On some CPUs, no library comes near it."""
    return {
        f"matmul {library} {size}": Entry(
            "matmul", {"library": library, "size": size}, cores, warm_up=20
        )
        for library in ("torch", "numpy", "sackit")
        for size in (384, 1024)
    }


def peers(race: Race) -> None:
    """Whole training loops beside other libraries, the matmul limit, and where a step goes."""
    cores = usable_cores()
    thread_counts = sorted({min(count, cores) for count in (1, 2, 4, 8, cores)})
    present = {name: peer for name, peer in PEERS.items() if find_spec(peer[0])}
    for name in PEERS.keys() - present.keys():
        print(f"{name} is left out. To include it, run: pip install {PEERS[name][1]}")
    for env, width, batch in CASES:
        flags = f"-env {env} -layer_size {width} -bs {batch}"
        entries = {"sackit": sackit(flags)}
        for name, (_, _, kind, options) in present.items():
            for count in thread_counts:
                sizes = {"env": env, "width": width, "batch": batch}
                entries[f"{name} ({count} of {cores} cores)"] = Entry(
                    kind, sizes | options, count, warm_up=96
                )
        entries |= {"plain": sackit(f"{flags} --tuned 0"), "split": sackit(flags, split=True)}
        laps = race.run(entries | products(cores))

        title, ours = f"{env}, 2x{width}, batch {batch}", laps["sackit"]
        race.report(title, "sackit", column(ours), "frames/s")
        race.report(title, "sackit --tuned 0", column(laps["plain"]), "frames/s")
        for name in present:
            best = fastest(laps, f"{name} (")
            race.report(title, best, column(laps[best]), "frames/s")
            race.report(title, f"  sackit over {name}", ratios(ours, laps[best]), "x")
        rate = column(laps[fastest(laps, "matmul")])
        limit = max(rate) * 1e9 / ours[0]["flops"]
        race.report(title, "best matmul", rate, "GFLOP/s")
        race.report(title, "limit, at the best of those laps", [limit], "frames/s")
        race.report(title, "  sackit's share", [100 * r / limit for r in column(ours)], "%")
        for part in ("acting", "env", "sampling", "update"):
            race.report(
                title, f"step: {part}", [1e3 * s for s in column(laps["split"], part)], "ms"
            )


def add_ons(race: Race) -> None:
    """Time per frame against plain SAC, all with a million rows stored."""
    variants = ["-dist 1", "-per 1 -ere 1", "-munchausen 1", "-n_step 3", "-d2rl 1"]
    for env in (PENDULUM, CHEETAH, f"{PENDULUM} -layer_size 64 -bs 100"):
        laps = race.run({v: sackit(f"-env {env} {v}", rows=10**6) for v in ["", *variants]})
        title = f"Time per frame over plain SAC's, {env}"
        for variant in variants:
            race.report(title, variant, ratios(laps[""], laps[variant]), "x")
        race.report(
            title, "  its FLOP ratio", [laps["-d2rl 1"][0]["flops"] / laps[""][0]["flops"]], "x"
        )


def replay(race: Race) -> None:
    """PER at a million and at ten million rows."""
    laps = race.run({rows: Entry("replay", {"rows": int(float(rows))}) for rows in ("1e6", "1e7")})
    title = "PER alone: add a row, sample 256, set their priorities"
    for rows, results in laps.items():
        race.report(title, f"{rows} rows", [1e3 / rate for rate in column(results)], "ms")
        race.report(
            title, f"  memory over raw size, tree aside, {rows}", column(results, "memory"), "x"
        )
    race.report(title, "1e7 over 1e6", ratios(laps["1e6"], laps["1e7"]), "x")


def sharing(race: Race) -> None:
    """Two runs on the same cores, with their default threads and with one each."""
    for sizes in ("-layer_size 256 -bs 256", "-layer_size 64 -bs 100"):
        flags = f"-env {PENDULUM} {sizes}"
        laps = race.run({
            "one run": sackit(flags),
            "the slower of two": Entry("sackit", {"flags": flags}, copies=2),
            "with one thread": Entry("sackit", {"flags": f"{flags} --threads 1"}, copies=2),
        }, stretch=6)  # fmt: skip
        title = f"Sharing the machine, {sizes}"
        for name, results in laps.items():
            race.report(title, name, column(results), "frames/s")
        race.report(title, "  default threads over one each", ratios(*list(laps.values())[1:]), "x")


def checkpoints(race: Race) -> None:
    """The cost of a checkpoint with a million rows stored."""
    options = {"flags": f"-env {CHEETAH} -per 1", "rows": 10**6}
    laps = race.run(
        {"run": Entry("sackit", options), "save": Entry("checkpoints", options, warm_up=0)}, 4
    )
    title = f"Checkpoints, {CHEETAH} with PER and 1e6 rows"
    race.report(title, "one checkpoint", [1 / rate for rate in column(laps["save"])], "s")
    shares = [100 * ratio / 50_000 for ratio in ratios(laps["run"], laps["save"])]
    race.report(title, "share of a run, one per 50,000 frames", shares, "%")
    race.report(title, "peak memory over that before", column(laps["save"], "memory"), "x")


def batched(race: Race) -> None:
    """What collecting adds to a batched simulator, and training on EnvPool beside the peers."""
    if lacks(
        "batched", {"envpool": "envpool", "stable_baselines3": "stable-baselines3", "sbx": "sbx-rl"}
    ):
        return
    add_ons, title = "-n_step 3 -per 1 --normalize --return_scale", "Collecting and storing"
    pools = {"1,024 idle envs": "Idle-v0 -w 1024", "256 of Walker2d": "envpool:Walker2d-v4 -w 256"}
    entries = {
        name: Entry("collecting", {"flags": f"-env {env} {add_ons}"}, warm_up=20_000)
        for name, env in pools.items()
    }
    for name, laps in race.run(entries).items():
        race.report(title, name, [1e6 * lap["added"] for lap in laps], "µs/frame")
    race.report(title, "of its own time", [100 * lap["added"] / lap["own"] for lap in laps], "%")
    for envs, batch, updates in [(32, 256, 4), (256, 1024, 4)]:
        flags = f"-env envpool:Walker2d-v4 -w {envs} -bs {batch} --updates {updates}"
        sizes = {"task": "Walker2d-v4", "envs": envs, "batch": batch, "updates": updates}
        entries = {
            "sackit": Entry("sackit", {"flags": f"{flags} --learning_starts 1000"}),
            "Stable-Baselines3": Entry("on_envpool", sizes),
            "SBX": Entry("on_envpool", sizes | {"jax": True}),
        }
        rounds = race.run({n: replace(e, warm_up=20 * envs) for n, e in entries.items()}, stretch=2)
        for name, laps in rounds.items():
            race.report(flags, name, column(laps), "frames/s")
            if name != "sackit":
                race.report(flags, f"sackit over {name}", ratios(rounds["sackit"], laps), "times")
