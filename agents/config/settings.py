"""Every flag, declared once: its name, default, range and help, and how the rest treats it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .values import (
    Flag,
    addresses,
    choice,
    count,
    device,
    file_ending,
    flag,
    json_object,
    keys,
    modules,
    name,
    number,
    or_auto,
    run_name,
    switch,
    widths,
    wrappers,
)

positive = number(0, above=True)
fraction = number(0, 1)
ENTROPY_SHARE = 0.6  # of a uniform choice's
MIXED_SHARE = 0.2  # beside continuous actions, which explore too. With more, dithering pays
FROM_PYTHON = "()"  # ends the name of an env that is not from Gymnasium's registry
NETWORK = {"policy": "network"}
PLAYBACK = {"policy": "playback"}
MOST_ENVS = 16_384
BOOKKEEPING = {"may_change": True, "neutral": True}
SHAPING = {"inherited": True, **PLAYBACK}
MACHINE = {"may_change": True, "eject_ignores": True}


# fmt: off
@dataclass(frozen=True)
class Settings:
    env: str = flag(
        "Pendulum-v0", name, "Gymnasium id, module:Id, envpool:Id or vector:Id", heading="task",
        neutral=True, named=True, **PLAYBACK)
    env_kwargs: dict[str, Any] = flag(
        {}, json_object, "for gymnasium.make: g=9.81,wind=true, or JSON", neutral=True,
        **PLAYBACK)
    frames: int = flag(100_000, count(0), "decisions to train for, over all envs", **BOOKKEEPING)
    episodes: int | None = flag(
        None, count(1), "stop after this many training episodes; -frames then has no default",
        "ep", conflicts=["hogwild", "actors"], **BOOKKEEPING)
    seed: int = flag(
        0, count(0), "the seed of everything random", neutral=True, named=True, **PLAYBACK)
    worker: int = flag(1, count(1, MOST_ENVS), "envs that step together", "w")
    preset: str | None = flag(
        None, choice("fast", "strong"),
        "a recipe: fast saves time, strong saves frames; flags that you give win",
        named=True, eject_ignores=True)
    stop_at: float | None = flag(
        None, number(-math.inf), "end at the first evaluation that is this good", **BOOKKEEPING)
    init_from: str | None = flag(
        None, name, "start from the weights of this run or policy file", conflicts=["saved_model"])

    per: bool = flag(False, switch, "prioritized experience replay", heading="add-ons", label="PER")
    ere: bool = flag(False, switch, "emphasize recent experience", label="ERE")
    munchausen: bool = flag(False, switch, "Munchausen reward", label="Munchausen")
    d2rl: bool = flag(False, switch, "deep dense networks", label="D2RL", **NETWORK)
    distributional: bool = flag(
        False, switch, "implicit quantile (IQN) critics", "dist", label="IQN", inherited=True)
    n_step: int = flag(1, count(1, 1000), "steps summed into each return", label="{}-step")
    lap: bool = flag(
        False, switch, "loss-adjusted priorities, in place of -per", label="LAP", conflicts=["per"])

    lr_a: float = flag(3e-4, positive, "learning rate of actor and temperature", heading="learning")
    lr_c: float = flag(3e-4, positive, "learning rate of the critics")
    alpha: float | None = flag(
        None, number(0), "a fixed temperature", "a", unset="learned",
        conflicts=["target_entropy", "initial_alpha", "min_alpha", "max_alpha"])
    gamma: float = flag(0.99, fraction, "discount", "g", inherited=True)
    tau: float = flag(0.005, number(0, 1, above=True), "rate at which the targets follow", "t")
    layer_size: int | list[int] = flag(
        256, widths, "units per hidden layer, or a width for each layer: 400,300", **NETWORK)
    batch_size: int = flag(256, count(1, 1e7), "transitions per update", "bs")
    replay_memory: int = flag(1_000_000, count(1), "transitions that replay holds", "repm")
    learning_starts: int = flag(1000, count(0), "frames of random actions before learning")
    updates: float = flag(
        1.0, number(0, 1e6, above=True), "updates per step of all envs; fractions allowed",
        "n_updates")
    scale_batch: bool = flag(True, switch, "multiply the batch by -w")
    weight_decay: float = flag(0.0, number(0), "L2 penalty in the critics' Adam")
    target_entropy: float | None = flag(
        None, number(-math.inf), "entropy that the temperature holds",
        unset="-dim(A), or 0.6 log(n) for n discrete actions")

    normalize: bool = flag(
        False, switch, "normalise observations", heading="refinements", **NETWORK)
    reward_scale: float | None = flag(
        None, positive, "scale rewards to this root mean square", unset="as they are",
        inherited=True)
    actor_every: int = flag(1, count(1, 1000), "updates of the critics per update of the actor")
    initial_alpha: float = flag(1.0, positive, "where a learned temperature starts")
    min_alpha: float = flag(0.0, number(0), "below which it does not fall")
    max_alpha: float | None = flag(None, positive, "above which it does not rise")
    smooth: float = flag(
        0.0, number(0), "weight of a loss on the action's change from step to step; try 0.01")
    noise_hold: int = flag(1, count(1, 1e6), "most steps for which exploration noise is held")
    warmup_hold: int | None = flag(
        None, count(1, 1e6), "the same for the random actions before learning",
        unset="as --noise_hold")
    recency: float = flag(
        1.0, number(1, 10), "above 1, replay favours recent transitions; 2 is usual",
        conflicts=["per", "lap", "ere"])
    truncate: int | None = flag(
        None, count(0), "with -dist: pool the critics' quantiles and drop this many of each (TQC)",
        unset="their minimum", needs="distributional")
    cvar: float = flag(
        1.0, number(0, 1, above=True), "with -dist: maximise this worst share of returns",
        needs="distributional")
    critics: int = flag(2, count(1, 100), "critics in the ensemble", inherited=True)
    lr_decay: float = flag(1.0, fraction, "share of the learning rates left at the end of the run")
    decay_from: float = flag(
        0.0, number(0, 0.99),
        "with --lr_decay below 1: share of the run, up to 0.99, before the rates begin to fall",
        needs="lr_decay")
    critic_size: int | list[int] | None = flag(
        None, widths, "widths for the critics alone", unset="the actor's", inherited=True)
    batch_norm: bool = flag(
        False, switch, "BatchNorm in the critics, on stored and next pairs as one batch",
        inherited=True)
    unit_norm: bool = flag(
        False, switch, "hold the weights of each unit of the critics at length 1",
        needs="batch_norm", inherited=True)
    rms_norm: bool = flag(
        False, switch, "RMSNorm in the critics, with each unit's weights held at length 1",
        conflicts=["batch_norm"], inherited=True)
    predict: float = flag(
        0.0, number(0), "weight of a loss by which critics predict the next observation",
        conflicts=["batch_norm"], inherited=True)
    return_scale: bool | str = flag(
        False, or_auto(switch),
        "scale rewards so that returns stay within -5 and 5; auto follows the recent returns",
        conflicts=["reward_scale"], inherited=True)
    bins: int | None = flag(
        None, count(2, 1024), "categorical critics, with this many bins",
        needs="return_scale", conflicts=["distributional"], inherited=True)
    pessimism: float | str = flag(
        1.0, or_auto(fraction),
        "with --bins: 1 takes the critics' minimum and 0 their mean; "
        "auto is 0, but 1 in the target for 2,000 frames after a termination",
        needs="bins", inherited=True)
    ceiling: bool = flag(
        False, switch,
        "with --return_scale auto: keep the targets between the worst and the best reward for ever",
        needs="return_scale", inherited=True)

    wrappers: list[Any] = flag(
        [], wrappers, 'JSON list of "module:Class" or {"module:Class": {arguments}}',
        heading="your own env", **PLAYBACK)
    frame_stack: int | None = flag(
        None, count(1, 64), "observe this many of the last observations",
        unset="1, or 4 for Atari's screen", **SHAPING)
    action_repeat: int = flag(1, count(1, 1000), "env steps for each decision", **SHAPING)
    action_history: int = flag(
        0, count(0, 64), "also observe this many of the last actions, for a delay",
        conflicts=["demos"], **SHAPING)
    action_bound: float | None = flag(
        None, number(0, 1e8, above=True), "keep continuous actions within plus and minus this",
        unset="the env's own bounds", **SHAPING)
    realtime: bool = flag(
        False, switch, "for an env that runs by the clock: learn in the background, and never wait",
        conflicts=["worker", "hogwild", "actors", "device"], may_change=True)
    masks: bool = flag(
        True, switch, "obey the env's action mask, if it has one", may_change=True, **SHAPING)
    env_timeout: float | None = flag(
        None, positive, "seconds that an env's step, reset or close may take", neutral=True,
        **MACHINE)

    pixels: int | None = flag(
        None, count(8, 1024), "observe the env's rendering, at this many pixels a side",
        heading="pixels, goals and demonstrations", conflicts=["render_evals"], **SHAPING)
    encoder: str = flag(
        "auto", choice("auto", "grid", "small", "nature", "drq", "none"),
        "for images: grid, small, nature, drq, or none to flatten them", **NETWORK)
    shift: int | None = flag(
        None, count(0, 1024), "most pixels by which training shifts an image",
        unset="4 in 84, and 0 for grids")
    her: bool = flag(
        False, switch, "hindsight experience replay", label="HER", conflicts=["action_repeat"])
    her_goals: int = flag(4, count(1, 100), "relabelled transitions for each step", needs="her")
    demos: str | None = flag(
        None, name, "demonstrations: an .npz, or a local Minari dataset", may_change=True)
    demo_share: float = flag(
        0.5, number(0, 0.99, above=True), "their share of each batch", needs="demos")

    recurrent: int | None = flag(
        None, count(1, 4096), "a memory of this many units, for tasks that hide their state",
        heading="robots", label="GRU", conflicts=["her", "demos"], **NETWORK)
    sequence: int = flag(
        64, count(1, 1024), "steps over which that memory is trained", needs="recurrent")
    privileged: str | None = flag(
        None, keys, "keys of a Dict observation for the critics alone, as KEY[,KEY...]",
        label="privileged", **NETWORK)

    parts: str | None = flag(
        None, modules, "modules or files whose build_ functions replace those of run.py",
        heading="your own parts", label="{}", **SHAPING)
    parts_kwargs: dict[str, Any] = flag(
        {}, json_object, "JSON for those functions to read, as settings.parts_kwargs",
        needs="parts", **NETWORK)
    batch_info: str | None = flag(
        None, keys, "keys of the env's info for your parts to read as batch.info[KEY]",
        conflicts=["demos"])
    patched: str | None = flag(
        None, name, "the build_ functions that a program had replaced in run", hidden=True,
        may_change=True, eject_ignores=True, **NETWORK)
    key_order: dict[str, Any] = flag(
        {}, json_object, "the order in which a stored policy knows the keys of Dict spaces",
        hidden=True, eject_ignores=True, **BOOKKEEPING)
    origin: dict[str, Any] | None = flag(
        None, json_object, "what is taken off observations before they are rounded to float32",
        hidden=True, eject_ignores=True, **BOOKKEEPING)
    auto_images: str = flag(
        "bounded", choice("bounded", "all"), "which boxes --encoder auto takes for images",
        hidden=True, eject_ignores=True, **BOOKKEEPING)
    given: str | None = flag(
        None, keys, "the flags that the run's user gave",
        hidden=True, eject_ignores=True, **BOOKKEEPING)
    automatic: dict[str, Any] | None = flag(
        None, json_object, "the values that a preset, or the number of envs, chose",
        hidden=True, eject_ignores=True, **BOOKKEEPING)

    per_alpha: float = flag(0.6, fraction, "PER's priority exponent", heading="add-on constants")
    per_beta: float = flag(0.4, fraction, "PER's importance exponent at the start; it rises to 1")
    lap_alpha: float = flag(0.4, fraction, "LAP's priority exponent", needs="lap")
    ere_eta: float = flag(0.996, number(0, 1, above=True), "ERE's eta at the start; it rises to 1")
    ere_min: int = flag(2500, count(1), "ERE's smallest window, in transitions")
    ere_cycle: int = flag(1000, count(1), "updates per cycle of ERE's window")
    ere_span: int | None = flag(
        None, count(0), "transitions from which ERE's window shrinks; 0 for those stored",
        unset="-repm, or 10 times -frames if that is less")
    munchausen_scale: float = flag(0.9, fraction, "weight of the Munchausen bonus")
    munchausen_floor: float = flag(-1.0, number(-math.inf, 0), "lower clip of that bonus")
    quantiles: int = flag(16, count(1, 1024), "taus per IQN pass")
    kappa: float = flag(1.0, number(0), "width of the quantile loss's Huber part")

    eval_every: int = flag(
        5000, count(1), "frames between evaluations", heading="evaluation", **BOOKKEEPING)
    eval_runs: int = flag(
        1, count(0), "episodes per evaluation; 0 for no evaluations", **BOOKKEEPING, **PLAYBACK)
    eval_sampled: bool = flag(
        False, switch, "evaluate with sampled actions, in place of the mean action",
        may_change=True, eject_ignores=True, **PLAYBACK)
    autoreset: str = flag(
        "auto", choice("auto", "same", "next", "never"),
        "in which step a batched simulator resets an env: same, next, or never; auto finds out",
        **BOOKKEEPING)
    eval_env: str = flag(
        "separate", choice("separate", "training"),
        "evaluate on a separate env, or on the training one",
        conflicts=["hogwild", "actors"], **BOOKKEEPING)
    log_info: str | None = flag(
        None, keys, "log these keys of the env's info, as KEY[,KEY...]", eject_ignores=True,
        **BOOKKEEPING)
    eval_max_steps: int | None = flag(
        None, count(1), "steps after which an evaluation episode is cut",
        unset="the env's limit, or 10000", may_change=True, **PLAYBACK)
    render_evals: bool = flag(
        False, switch, "show evaluations in a window", swept=False, **BOOKKEEPING)

    info: str | None = flag(
        None, run_name, "name of the run's folder", unset="from env, add-ons and seed",
        heading="files", neutral=True)
    runs_dir: str = flag("runs", name, "where run folders go", **BOOKKEEPING)
    log_every: int = flag(
        200, count(1), "frames between TensorBoard's losses", eject_ignores=True, **BOOKKEEPING)
    quiet: bool = flag(
        False, switch, "print only warnings and errors",
        eject_ignores=True, **BOOKKEEPING)
    print_every: int | None = flag(
        None, count(1), "training episodes between lines with their average return",
        eject_ignores=True, **BOOKKEEPING)
    checkpoint_every: int = flag(
        50_000, count(1), "frames between checkpoints", eject_ignores=True, **BOOKKEEPING)
    keep_every: int | None = flag(
        None, count(1), "frames between the policies that are kept, as policy-FRAME.pt",
        eject_ignores=True, **BOOKKEEPING)
    resume: str | None = flag(None, name, "continue this run", swept=False, **BOOKKEEPING)
    config: str | None = flag(
        None, name, "JSON, YAML or TOML file of flags; the command line wins",
        eject_ignores=True, **BOOKKEEPING)
    saved_model: str | None = flag(
        None, name, "evaluate this run folder or policy file, and do not train", swept=False,
        conflicts=["resume"])
    video: str | None = flag(
        None, file_ending(".gif", ".mp4"), "with --saved_model: record it to this .gif or .mp4",
        needs="saved_model", conflicts=["render_evals"])
    plot: str | None = flag(
        None, file_ending(".png", ".pdf", ".svg"),
        "with --saved_model: draw its episodes to this .png, .pdf or .svg", needs="saved_model")
    export: str | None = flag(
        None, file_ending(".onnx", ".c"), "with --saved_model: write it to this .onnx or .c",
        needs="saved_model")
    record: str | None = flag(
        None, file_ending(".npz"), "with --saved_model: write its episodes to this .npz",
        needs="saved_model", conflicts=["remote"])

    vector: str = flag(
        "auto", choice("auto", "sync", "process"),
        "step envs in this process (sync) or in subprocesses (process)", heading="machine",
        **MACHINE)
    threads: int | str = flag(
        "auto", or_auto(count(1, 1024)), "CPU threads of the update", may_change=True)
    device: str = flag(
        "cpu", device, "where the networks are: cpu, cuda, cuda:N or mps", may_change=True)
    tuned: bool = flag(True, switch, "compile the update; 0 is plain PyTorch", **MACHINE)
    precision: str = flag(
        "float32", choice("float32", "bf16"),
        "float32, or bf16 for faster large matrix products on a CPU with AVX-512 BF16", **MACHINE)

    hogwild: int = flag(
        0, count(0, 1024), "processes that update shared weights without locks",
        heading="scaling out", conflicts=["actors", "remote", "device"])
    actors: int | str = flag(
        0, or_auto(count(0, 1e5)), "Ape-X actors on Ray", may_change=True, conflicts=["remote"])
    actor_cpus: float = flag(
        1.0, number(0.001, 1), "CPUs that Ray reserves for each actor", needs="actors", **MACHINE)
    actor_refresh: int = flag(
        400, count(1), "an actor's frames between fresh weights", eject_ignores=True)
    hold_ratio: bool = flag(
        True, switch, "make actors and learner wait for each other; 0 lets both run free",
        needs="actors", may_change=True)
    ray_address: str | None = flag(
        None, name, "a Ray cluster to join", unset="start Ray here", needs="actors", **BOOKKEEPING)
    remote: str | None = flag(
        None, addresses, "env servers, as HOST:PORT[,HOST:PORT...]", swept=False,
        conflicts=["render_evals", "video"], **BOOKKEEPING)
    remote_timeout: float = flag(
        60.0, number(0, 1e6, above=True), "seconds to wait for a silent env server",
        neutral=True, **MACHINE)
    # fmt: on

    factory: Callable[..., Any] | None = field(default=None, compare=False)  # from run.train(env=)
    settled: bool = field(default=False, compare=False)  # whether the preset has been applied

    def flags(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FLAGS}

    @property
    def modules(self) -> list[str]:
        """The names of the modules or files that --parts gives."""
        return self.parts.split(",") if self.parts else []

    @property
    def given_flags(self) -> set[str]:
        return set(self.given.split(",")) if self.given else set()

    @property
    def has_own_parts(self) -> bool:
        return bool(self.parts or self.patched)

    @property
    def wrapper_names(self) -> list[str]:
        return [next(iter(entry)) if isinstance(entry, dict) else entry for entry in self.wrappers]

    @property
    def info_columns(self) -> list[str]:
        return self.batch_info.split(",") if self.batch_info else []

    def memory_columns(self, action_size: int) -> int:
        """Returns the numbers after a stored action: a state, and a 1 at an episode's start."""
        return self.recurrent + action_size + 1 if self.recurrent else 0

    @property
    def is_new(self) -> bool:
        """Whether no stored run has a say in them, and nothing has been chosen for them yet."""
        is_stored = self.settled or self.automatic is not None
        return not (is_stored or self.init_from or self.saved_model)

    @property
    def shares_env(self) -> bool:
        """Whether evaluation needs no env of its own."""
        alone = not self.hogwild and not self.actors
        return alone and (self.eval_env == "training" or not self.eval_runs or self.realtime)

    @property
    def one_instance(self) -> bool:
        """Whether the run makes a single env, and no second one to evaluate on."""
        return self.worker == 1 and self.shares_env

    @property
    def longest_holds(self) -> tuple[int, int]:
        """The most steps for which the policy's noise is held, and the same for random actions."""
        return self.noise_hold, self.warmup_hold or self.noise_hold

    @property
    def only_exports(self) -> bool:
        return bool(self.export) and not (self.video or self.record or self.plot)

    @property
    def batch(self) -> int:
        return self.batch_size * (self.worker if self.scale_batch else 1)

    @property
    def width(self) -> int:
        """The number of units in the actor's last hidden layer."""
        return self.layer_size if isinstance(self.layer_size, int) else self.layer_size[-1]

    @property
    def critic_width(self) -> int:
        size = self.critic_size or self.layer_size
        return size if isinstance(size, int) else size[-1]

    @property
    def follows_values(self) -> bool:
        return self.return_scale == "auto"

    @property
    def prioritized(self) -> bool:
        return self.per or self.lap

    @property
    def ere_rows(self) -> int:
        """The span of ERE's window. A short run scales it down, or it would hold all of replay."""
        if self.ere_span is not None:
            return self.ere_span
        return min(self.replay_memory, 10 * self.frames)

    @property
    def taped(self) -> bool:
        """Whether the update is compiled, which it can only be for a CPU."""
        return self.tuned and self.device == "cpu"

    @property
    def keeps_on_device(self) -> bool:
        """Whether transitions may stay on a GPU. What is listed here works on numpy's arrays."""
        on_host = self.demos or self.recurrent or self.has_own_parts
        return self.device != "cpu" and not on_host

    @property
    def labels(self) -> list[str]:
        """The names of the add-ons in use, as reports show them."""
        short = {"parts": "+".join(Path(m).stem if "/" in m else m for m in self.modules)}
        used = [(FLAGS[n].label, short.get(n, getattr(self, n))) for n in self.changed()]
        return [label.format(value) for label, value in used if label]

    @property
    def add_ons(self) -> list[str]:
        return [label.lower().replace("-", "") for label in self.labels]

    def changed(self) -> list[str]:
        """Returns the names of the flags that are not at their defaults."""
        return [name for name in FLAGS if getattr(self, name) != FLAGS[name].default]

    def entropy_target(self, action_size: int, choices: int | None) -> float:
        if self.target_entropy is not None:
            return self.target_entropy
        return ENTROPY_SHARE * math.log(choices) if choices else -action_size

    @property
    def default_info(self) -> str:
        env = re.sub(r"[^\w.-]", "-", self.env.rpartition(":")[2].removesuffix(FROM_PYTHON))
        return "_".join([env, self.preset or "sac", *self.add_ons, f"seed{self.seed}"])


FLAGS: dict[str, Flag] = {f.name: f.metadata["flag"] for f in fields(Settings) if f.metadata}
