"""From a run's flags to the recipe of its envs. It does not load torch."""

from ..collectors.hindsight import HINDSIGHT_KEYS
from ..collectors.recipe import SHAPING, Recipe
from ..collectors.seeds import derive_seed
from ..collectors.tally import SUCCESS_KEYS
from ..config.settings import Settings


def recipe_of(settings: Settings) -> Recipe:
    first = "evaluation" if settings.eval_runs else "training"
    images = "all" if settings.behaviour > 1 else "large"
    return Recipe(
        settings.env,
        settings.env_kwargs,
        info_keys=(
            *SUCCESS_KEYS,
            *HINDSIGHT_KEYS * settings.her,
            *(settings.log_info.split(",") if settings.log_info else ()),
        ),
        images="none" if settings.encoder == "none" else images,
        goals=settings.her_goals if settings.her else None,
        steps=settings.n_step if settings.her else 1,
        masks=settings.behaviour > 1,
        first_seed=derive_seed(settings.seed, first, 0, 0),
        num_envs=settings.worker if settings.worker > 1 else None,
        timeout=settings.env_timeout,
        factory=settings.factory,
        **{name: getattr(settings, name) for name in SHAPING},
    )
