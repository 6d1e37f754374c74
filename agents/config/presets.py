"""The presets' one recipe of flags. It follows the sizes of a task, and never its name.

A run stores the flags that its preset gave, so a later change of recipe does not affect it.
docs/algorithms.md has the reasons, and docs/results.md the measurements.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from .conflicts import refuse_idle_flags
from .settings import FLAGS, Settings

MOST_UPDATES = 4  # for each step of all envs, as a multiple of those for one env
REALTIME_UPDATES = 32.0  # for each frame at most, since more would overfit the first few frames
EVAL_RUNS = 10  # episodes by which best.pt is chosen
NARROWEST = 64
WIDEST = 192  # critics that leave a frame no slower than with the default flags
NOISE_COST = 0.01  # twice what exploration may cost in a step, in units of the values' spread
MANY_ENVS = 32  # from here on, a recipe has frames to spare and few updates
MANY_ACTIONS = 10  # from here on, the critics need BatchNorm
# The flags of a recipe that need sackit's own builder.
OF_CRITICS = {"bins", "pessimism"}
OF_TRUNKS = {"rms_norm", "batch_norm", "predict"}
NEED_OWN = {
    "build_encoder": {"batch_norm"},
    "build_trunk": OF_TRUNKS,
    "build_critic": OF_CRITICS | OF_TRUNKS | {"critic_size"},
    "build_returns": OF_CRITICS,
    "build_valuation": {"batch_norm", "predict", "ceiling"},
    "build_bonus": {"ceiling"},
    "build_replay": {"recency"},
    "build_preparations": OF_CRITICS | {"return_scale", "ceiling"},
    "build_learner": OF_CRITICS | OF_TRUNKS | {"ceiling"},
}


# The flags that change what a recipe is sized for.
SIZED_BY = (
    "preset", "env", "env_kwargs", "wrappers", "frame_stack", "action_repeat", "pixels", "encoder",
    "masks", "privileged", "recurrent", "her", "worker", "hogwild", "actors", "parts",
    "layer_size", "init_from", "action_history", "realtime",
)  # fmt: skip


@runtime_checkable
class Traits(Protocol):
    """What a recipe may know of a task. `envs/task.py` describes each."""

    # fmt: off
    @property
    def observation_size(self) -> int: ...
    @property
    def action_size(self) -> int: ...
    @property
    def image_bytes(self) -> int: ...
    @property
    def continuous(self) -> int: ...
    @property
    def choices(self) -> int | None: ...
    @property
    def combinations(self) -> int | None: ...
    @property
    def mask(self) -> tuple[int, int] | None: ...
    @property
    def max_steps(self) -> int | None: ...
    @property
    def batched(self) -> bool: ...
    # fmt: on


def recipe_for(settings: Settings, task: Traits, fixed: Collection[str] = ()) -> dict[str, Any]:
    """The `fixed` flags will keep their values, whatever the recipe says."""
    limit = task.max_steps or math.inf
    width = width_for(task)
    recipe = base_recipe(task, width, limit)
    if task.continuous:
        recipe |= for_continuous_actions(task, width)
    else:
        recipe |= for_discrete_actions(settings, task, limit)
    if settings.worker >= MANY_ENVS:
        recipe = with_frames_to_spare(recipe, settings, task, limit)
    if task.continuous >= MANY_ACTIONS and allows_batch_norm(settings, task, fixed):
        recipe = with_batch_norm(recipe, task)
    if not settings.shares_env:  # or else the episodes would take the time of the one machine
        recipe["eval_runs"] = EVAL_RUNS
        if task.max_steps:  # evaluating then adds at most half to the env's steps
            recipe["eval_every"] = max(settings.eval_every, 2 * EVAL_RUNS * min(limit, 1000))
    if settings.realtime:  # each frame takes the machine's time, and gets many updates
        recipe["learning_starts"] = max(200, 50 * task.action_size)
        recipe["warmup_hold"] = min(recipe["warmup_hold"], 10)
        # So many updates on so few frames overrate untried actions, the more so in wide critics.
        recipe["updates"] = float(round(REALTIME_UPDATES * (NARROWEST / width) ** 2))
        recipe["pessimism"] = 1.0
    if settings.preset == "strong":
        recipe.setdefault("updates", 2.0)
        recipe |= {"actor_every": 1, "layer_size": width}
        if "batch_norm" not in recipe:  # which doubles the rows of an update as it is
            recipe["batch_size"] *= 2
    return recipe


def width_for(task: Traits) -> int:
    """Returns the critics' width: 16 for each observation and action, within limits."""
    if task.image_bytes:
        return 128
    width = 32 * round((task.observation_size + task.action_size) / 2)
    return min(max(width, NARROWEST), WIDEST)


def base_recipe(task: Traits, width: int, limit: float) -> dict[str, Any]:
    """`limit` is the most steps of an episode."""
    rate = round(0.192 / width, 5)
    return {
        "layer_size": min(width, 128),
        "critic_size": [width] * 3,
        "batch_size": 32 if task.image_bytes else 128,  # an encoder is most of an update
        "lr_a": rate,
        "lr_c": rate,
        "tau": 0.02,
        "lr_decay": 0.01,
        "decay_from": 0.7,
        "gamma": min(max(1 - 5 / limit, 0.95), 0.99),
        "actor_every": 2,
        "normalize": True,
        "rms_norm": True,
        "return_scale": "auto",
        "bins": 64,
        "ceiling": True,
        "recency": 2.0,
        "pessimism": 0.0,
        "predict": 0.0 if task.image_bytes or task.choices else 1.0,
        "initial_alpha": 0.01,
        "min_alpha": 1e-4,
        "learning_starts": min(max(5 * limit, 1000), 5000) if task.max_steps else 2000,
        # Held actions only make a robot with more joints fall over.
        "warmup_hold": 100 if task.action_size <= 3 else 1,
    }


def for_continuous_actions(task: Traits, width: int) -> dict[str, Any]:
    recipe: dict[str, Any] = {
        "target_entropy": -task.continuous / 2,
        "pessimism": "auto",
        "max_alpha": float(f"{NOISE_COST / min(task.continuous, MANY_ACTIONS):.2g}"),
        "noise_hold": 16,
    }
    if width < WIDEST:  # narrow critics leave time for more bins
        recipe["bins"] = width
    return recipe


def allows_batch_norm(settings: Settings, task: Traits, fixed: Collection[str]) -> bool:
    if "batch_norm" in {*settings.given_flags, *fixed}:
        return settings.batch_norm
    has_encoder = task.image_bytes or settings.recurrent  # whose features hardly vary at first
    return not has_encoder and not clashing(settings, ["batch_norm"])


def with_batch_norm(recipe: dict[str, Any], task: Traits) -> dict[str, Any]:
    """Among many actions the actor finds some that the critics overrate. BatchNorm curbs that."""
    width = 128 if task.continuous <= 16 else 256
    recipe = {name: value for name, value in recipe.items() if name not in ("rms_norm", "predict")}
    return recipe | {
        "batch_norm": True,
        "unit_norm": True,
        "critic_size": [width] * 3,
        "bins": width // 2,
        "lr_a": 0.128 / width,
        "lr_c": 0.128 / width,
        "tau": 2.56 / width,
    }


def for_discrete_actions(settings: Settings, task: Traits, limit: float) -> dict[str, Any]:
    recipe: dict[str, Any] = {"initial_alpha": 0.03, "n_step": steps_per_return(settings, limit)}
    if task.mask is None:  # or else the entropy follows the number of legal actions
        recipe["target_entropy"] = round(0.35 * math.log(task.combinations or 1), 2)
    return recipe


def steps_per_return(settings: Settings, limit: float) -> int:
    return 1 if settings.recurrent else int(min(max(limit / 50, 1), 3))


def with_frames_to_spare(
    recipe: dict[str, Any], settings: Settings, task: Traits, limit: float
) -> dict[str, Any]:
    """With many envs there are few updates for each frame, so values must settle sooner."""
    left_out = ("max_alpha", "ceiling", "recency", "noise_hold", "decay_from")
    recipe = {name: value for name, value in recipe.items() if name not in left_out}
    rate = round(0.096 / width_for(task), 5)
    recipe |= {"lr_a": rate, "lr_c": rate, "lr_decay": 0.2}
    recipe |= {"n_step": steps_per_return(settings, limit), "gamma": min(recipe["gamma"], 0.98)}
    recipe |= {"predict": 0.0, "initial_alpha": 0.001, "pessimism": 0.0}
    if task.continuous:
        recipe["target_entropy"] = 0.0
    return recipe


def with_preset(settings: Settings, task: Traits, fixed: Collection[str] = ()) -> Settings:
    """Chooses the flags that the user has left open, and that are not `fixed`."""
    if settings.settled:
        return settings
    if settings.given is None:  # a program has made these settings itself
        settings = replace(settings, given=",".join(settings.changed()) or None)
    recipe = recipe_for(settings, task, fixed) if settings.preset else {}
    if "layer_size" in settings.given_flags:  # which is for both networks
        recipe.pop("critic_size", None)
    if settings.init_from:  # there is a policy and a temperature to begin with
        recipe.pop("learning_starts", None)
        # Unless a falling cap has left that temperature too low to explore.
        if with_recipe(settings, recipe, fixed).max_alpha is None:
            recipe.pop("initial_alpha", None)
    if settings.her:  # the env that relabels has been made by now, for the rows' length
        recipe.pop("n_step", None)
    if settings.realtime:
        recipe.setdefault("updates", REALTIME_UPDATES)
    recipe |= for_many_envs(with_recipe(settings, recipe, fixed), task.batched)
    return with_recipe(settings, recipe, fixed)


def with_recipe(
    settings: Settings, recipe: dict[str, Any], left_alone: Collection[str]
) -> Settings:
    """The user's flags win, also over those that they conflict with."""
    left_out = {*settings.given_flags, *left_alone, *clashing(settings, recipe)}
    merged = replace(settings, **{k: v for k, v in recipe.items() if k not in left_out})
    for name in (name for name in FLAGS if name in recipe):  # each comes after the one it needs
        if FLAGS[name].needs not in (None, *merged.changed()):
            merged = replace(merged, **{name: getattr(settings, name)})
    if recipe.get("return_scale") == "auto" and not (merged.bins and merged.follows_values):
        # Only widening bins hold values of any size, and the temperature's cap is in their unit.
        plain = {
            name: value for name, value in recipe.items() if name not in ("max_alpha", "ceiling")
        }
        return with_recipe(settings, plain | {"return_scale": True}, left_alone)
    refuse_idle_flags(merged)
    chosen = {*recipe, *left_alone}.intersection(merged.changed()) - settings.given_flags
    automatic = {name: getattr(merged, name) for name in FLAGS if name in chosen}
    return replace(merged, automatic=automatic, settled=True)


def for_many_envs(settings: Settings, batched: bool) -> dict[str, Any]:
    """A batch of -bs times -w is too large for many envs, and one update a step too few."""
    envs = settings.worker
    given = settings.given_flags
    if envs == 1 or not (batched or settings.preset):
        return {}
    chosen: dict[str, Any] = {}
    if "scale_batch" not in given and (batched or "batch_size" not in given):
        growth = 2 ** max(0, round(math.log2(envs / 32) / 2))  # with the square root of the envs
        chosen["scale_batch"] = False
        chosen["batch_size"] = settings.batch_size * growth
        if not settings.hogwild and not settings.actors:
            chosen["updates"] = settings.updates * min(envs, MOST_UPDATES)
    if batched:  # frames go by `envs` at a time
        steps = {
            "frames": 5000,
            "replay_memory": 250,
            "learning_starts": 10,
            "log_every": 20,
            "eval_every": 500,
            "checkpoint_every": 2000,
        }
        chosen |= {name: max(getattr(settings, name), steps[name] * envs) for name in steps}
    return chosen


def clashing(settings: Settings, names: Iterable[str]) -> set[str]:
    """Returns those of `names` that the flags in use leave no room for."""
    used = set(settings.changed())
    ruled_out = {other for name in used for other in FLAGS[name].conflicts}
    return {name for name in names if name in ruled_out or used.intersection(FLAGS[name].conflicts)}
