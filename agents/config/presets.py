"""Recipes of flags. They may depend on the sizes of a task, and never on its name.

A run stores the flags that its preset gave, so a later change of recipe does not affect it.
docs/results.md has the measurements behind these.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from .settings import Settings

SMALL_TASK = 5  # observations and actions together


def fast(observation_size: int, action_size: int) -> dict[str, Any]:
    """For the least wall time to a good score on a CPU."""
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


def with_preset(
    settings: Settings, given: Collection[str], observation_size: int, action_size: int
) -> Settings:
    """The flags that were `given` win."""
    if settings.preset is None or settings.resume:
        return settings
    recipe = fast(observation_size, action_size)
    if settings.init_from:  # there is a policy and a temperature to begin with
        recipe = {k: recipe[k] for k in recipe if k not in ("learning_starts", "initial_alpha")}
    if settings.her:  # the env that relabels has been made by now, for the rows' length
        recipe = {k: recipe[k] for k in recipe if k != "n_step"}
    merged = replace(settings, **{name: recipe[name] for name in recipe if name not in given})
    # Parts of the recipe that a given flag has left no room for.
    if merged.alpha is not None:
        merged = replace(merged, initial_alpha=settings.initial_alpha)
    if not merged.distributional or merged.quantiles == 1:
        merged = replace(merged, truncate=settings.truncate)
    return merged
