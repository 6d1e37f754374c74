"""Recipes of flags. They may depend on the sizes of a task, and never on its name.

A run stores the flags that its preset gave, so a later change of recipe does not affect it.
docs/results.md and docs/tasks.md have the measurements behind these.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Protocol

from .settings import FLAGS, Settings

SMALL_TASK = 5  # observations and actions together
FEW_ACTIONS = 3  # with more, 3-step returns and held noise lock a body into its first gait
MOST_UPDATES = 4  # for each step of all envs, as a multiple of those for one env
# These ask for other critics than `normalised` has, or come from a config that predates its flags.
NOT_NORMALISED = {
    "distributional", "quantiles", "kappa", "reward_scale", "behaviour",
}  # fmt: skip
# The flags of a recipe that need sackit's own builder.
OF_CRITICS = {"bins", "distributional", "quantiles", "truncate"}
NEED_OWN = {
    "build_trunk": {"batch_norm", "unit_norm"},
    "build_critic": OF_CRITICS | {"batch_norm", "unit_norm", "critic_size"},
    "build_returns": OF_CRITICS,
    "build_valuation": {"batch_norm"},
    "build_preparations": {"return_scale", "reward_scale", "bins"},
    "build_learner": OF_CRITICS | {"batch_norm", "unit_norm"},
}


class Traits(Protocol):
    """What else a recipe may know of a task."""

    image_bytes: int
    combinations: int | None  # of discrete actions
    mask: tuple[int, int] | None
    max_steps: int | None
    batched: bool


def fast(observation_size: int, action_size: int) -> dict[str, Any]:
    """For the least wall time to a good score on a CPU."""
    if action_size <= FEW_ACTIONS:
        return multi_step(observation_size, action_size)
    return normalised(action_size) | {"critic_size": 144, "updates": 0.75}


def strong(observation_size: int, action_size: int) -> dict[str, Any]:
    """For the fewest frames, at up to twice the time per frame of the default flags."""
    recipe = normalised(action_size) | {"critic_size": 320}
    if action_size <= FEW_ACTIONS:
        recipe |= {"n_step": 3, "noise_hold": 100}
    return recipe


def normalised(action_size: int) -> dict[str, Any]:
    """Categorical critics with BatchNorm and unit weights. They gain from width; the actor less."""
    return {
        "layer_size": 128,
        "batch_size": 128,
        "lr_a": 1e-3,
        "lr_c": 1e-3,
        "lr_decay": 0.2,
        "tau": 0.01,
        "normalize": True,
        "batch_norm": True,
        "unit_norm": True,
        "return_scale": True,
        "bins": 48,
        "actor_every": 2,
        "initial_alpha": 0.01,
        "target_entropy": -action_size / 2,
        "learning_starts": 5000,
    }


def multi_step(observation_size: int, action_size: int) -> dict[str, Any]:
    """3-step returns and held noise, with quantile critics on all but the smallest tasks."""
    small = observation_size + action_size <= SMALL_TASK
    rate = 3e-3 if small else 1e-3
    quantile_critics = {"distributional": True, "quantiles": 8, "truncate": 1}
    return ({} if small else quantile_critics) | {
        "layer_size": 64 if small else 128,
        "batch_size": 128,
        "lr_a": rate,
        "lr_c": rate,
        "tau": 0.02,
        "n_step": 3,
        "normalize": True,
        "reward_scale": 1.0,
        "actor_every": 2,
        "initial_alpha": 0.1,
        "noise_hold": 100,
        "learning_starts": 5000,
    }


def from_images(task: Traits) -> dict[str, Any]:
    """The encoder is most of an update, so batches are small."""
    recipe = {
        "layer_size": 128,
        "batch_size": 32,
        "gamma": min(max(1 - 5 / (task.max_steps or math.inf), 0.95), 0.99),
        "return_scale": True,
        "bins": 64,
        "initial_alpha": 0.01,
    }
    if task.combinations is None:
        rates = {"lr_a": 1e-3, "lr_c": 1e-3, "tau": 0.02, "actor_every": 2}
        return recipe | rates | {"batch_norm": True, "unit_norm": True, "n_step": 3}
    if task.mask is None:  # or else the entropy follows the number of legal actions
        recipe["target_entropy"] = round(0.35 * math.log(task.combinations), 2)
    rates = {"lr_a": 5e-4, "tau": 0.01, "updates": 0.5}
    return recipe | rates | {"critics": 1, "n_step": 5, "learning_starts": 2000}


def recipe_for(
    settings: Settings, observation_size: int, action_size: int, task: Traits | None
) -> dict[str, Any]:
    if task and task.image_bytes:
        recipe = from_images(task)
    elif NOT_NORMALISED.intersection(settings.changed()) or (task and task.combinations):
        recipe = multi_step(observation_size, action_size)
    else:
        return (fast if settings.preset == "fast" else strong)(observation_size, action_size)
    if settings.preset == "strong":
        recipe["updates"] = 2 * recipe.get("updates", 1.0)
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
    if settings.quantiles == 1:
        left_out.add("truncate")
    merged = replace(settings, **{k: v for k, v in recipe.items() if k not in left_out})
    used = merged.changed()
    idle = [name for name in used if FLAGS[name].needs not in (None, *used)]
    return replace(merged, **{name: getattr(settings, name) for name in idle})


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
