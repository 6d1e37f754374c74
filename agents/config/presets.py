"""The presets' one recipe of flags. It follows the sizes of a task, and never its name.

A run stores the flags that its preset gave, so a later change of recipe does not affect it.
docs/algorithms.md has the reasons, and docs/results.md the measurements.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Protocol

from ..errors import UserError
from .settings import FLAGS, Settings

MOST_UPDATES = 4  # for each step of all envs, as a multiple of those for one env
WIDEST = 192  # critics that leave a frame no slower than with the default flags
MANY_ENVS = 32  # from here on, a recipe has frames to spare and few updates
# The flags of a recipe that need sackit's own builder.
OF_CRITICS, OF_TRUNKS = {"bins", "pessimism"}, {"rms_norm", "predict"}
NEED_OWN = {
    "build_trunk": OF_TRUNKS,
    "build_critic": OF_CRITICS | OF_TRUNKS | {"critic_size"},
    "build_returns": OF_CRITICS,
    "build_valuation": {"predict"},
    "build_preparations": OF_CRITICS | {"return_scale"},
    "build_learner": OF_CRITICS | OF_TRUNKS,
}


class Traits(Protocol):
    """What else a recipe may know of a task."""

    image_bytes: int
    continuous: int  # actions
    choices: int | None
    combinations: int | None  # of discrete actions
    mask: tuple[int, int] | None
    max_steps: int | None
    batched: bool


def recipe_for(
    settings: Settings, observation_size: int, action_size: int, task: Traits | None = None
) -> dict[str, Any]:
    images, limit = bool(task and task.image_bytes), (task and task.max_steps) or math.inf
    width = 32 * round((observation_size + action_size) / 2)
    width = 128 if images else min(max(width, 64), WIDEST)
    # A row of several steps spreads rewards faster, and blames its first action for all the others.
    most_steps = int(min(max(limit / 50, 1), 3))
    recipe: dict[str, Any] = {
        "layer_size": min(width, 128),
        "critic_size": [width] * 3,
        "batch_size": 32 if images else 128,  # an encoder is most of an update
        **dict.fromkeys(("lr_a", "lr_c"), round(0.192 / width, 5)),
        "tau": round(3.84 / width, 3),
        "lr_decay": 0.2,
        "gamma": min(max(1 - 5 / limit, 0.95), 0.99),
        "n_step": min(max(9 // action_size, 1), most_steps),
        "actor_every": 2,
        "normalize": True,
        "rms_norm": True,
        "return_scale": True,
        "bins": 64,
        "pessimism": 0.0,
        "predict": 0.0 if images or (task and task.choices) else 1.0,
        "initial_alpha": 0.01,
        "min_alpha": 1e-4,
        "learning_starts": 2000 if limit == math.inf else min(max(20 * limit, 1000), 5000),
        "warmup_hold": 100 if action_size <= 3 else 1,  # a body of more joints only falls over
    }
    continuous = task.continuous if task else action_size
    if continuous:
        recipe |= {"target_entropy": -continuous / 2, "pessimism": "auto"}
        recipe |= {"bins": width} if width < WIDEST else {}  # narrow critics have the time
    elif task and task.mask is None:  # or else the entropy follows the number of legal actions
        recipe["target_entropy"] = round(0.35 * math.log(task.combinations or 1), 2)
    if settings.worker >= MANY_ENVS:
        recipe |= dict.fromkeys(("lr_a", "lr_c"), round(0.096 / width, 5))
        recipe |= {"n_step": most_steps, "gamma": min(recipe["gamma"], 0.98), "predict": 0.0}
        recipe |= {"initial_alpha": 0.001, "pessimism": 0.0}
        recipe |= {"target_entropy": 0.0} if continuous else {}
    if settings.recurrent:
        recipe["n_step"] = 1
    if settings.preset == "strong":
        recipe |= {"updates": 2.0, "actor_every": 1, "layer_size": width}
        recipe["batch_size"] *= 2
    return recipe


def with_preset(
    settings: Settings,
    given: Collection[str],
    observation_size: int,
    action_size: int,
    task: Traits | None = None,
) -> Settings:
    """The flags that were `given` win."""
    settings = replace(settings, settled=True)
    if settings.resume:
        return settings
    if settings.preset is not None:
        recipe = recipe_for(settings, observation_size, action_size, task)
        settings = with_recipe(settings, given, recipe)
    return for_many_envs(settings, given, bool(task and task.batched))


def with_recipe(settings: Settings, given: Collection[str], recipe: dict[str, Any]) -> Settings:
    left_out = {*given, *clashes(settings, recipe)}
    if "layer_size" in given:  # which is for both networks
        left_out.add("critic_size")
    if settings.init_from:  # there is a policy and a temperature to begin with
        left_out |= {"learning_starts", "initial_alpha"}
    if settings.her:  # the env that relabels has been made by now, for the rows' length
        left_out.add("n_step")
    merged = replace(settings, **{k: v for k, v in recipe.items() if k not in left_out})
    for name in recipe:  # each comes after the flag that it needs
        if FLAGS[name].needs not in (None, *merged.changed()):
            merged = replace(merged, **{name: getattr(settings, name)})
    check_needs(merged, to_come=FLAGS.keys() - recipe.keys())
    return merged


def check_needs(settings: Settings, to_come: Collection[str]) -> None:
    """Flags that need one of `to_come` are checked at another time."""
    used = settings.changed()
    for name in used:
        if (needed := FLAGS[name].needs) not in (None, *used, *to_come):
            raise UserError(f"--{name} has no effect without --{needed}. Add it, or drop both.")


def for_many_envs(settings: Settings, given: Collection[str], batched: bool) -> Settings:
    """A batch of -bs times -w is too large for many envs, and one update a step too few."""
    envs = settings.worker
    if envs == 1 or not (batched or settings.preset):
        return settings
    chosen: dict[str, Any] = {}
    if "scale_batch" not in given and (batched or "batch_size" not in given):
        growth = 2 ** max(0, round(math.log2(envs / 32) / 2))  # with the square root of the envs
        chosen["scale_batch"], chosen["batch_size"] = False, settings.batch_size * growth
        if not settings.hogwild and not settings.actors:
            chosen["updates"] = settings.updates * min(envs, MOST_UPDATES)
    if batched:  # frames go by `envs` at a time
        steps = {
            "learning_starts": 10,
            "log_every": 20,
            "eval_every": 500,
            "checkpoint_every": 2000,
        }
        chosen |= {name: max(getattr(settings, name), steps[name] * envs) for name in steps}
    return replace(settings, **{name: chosen[name] for name in chosen if name not in given})


def clashes(settings: Settings, recipe: dict[str, Any]) -> set[str]:
    """The flags of the recipe that those in use leave no room for."""
    used = set(settings.changed())
    ruled_out = {other for name in used for other in FLAGS[name].conflicts}
    return {
        name for name in recipe if name in ruled_out or used.intersection(FLAGS[name].conflicts)
    }
