"""Holds all that it takes to make an env again, in any process, and derives a run's seeds."""

from collections.abc import Callable
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ..config.settings import Settings
from .hindsight import HINDSIGHT_KEYS


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """Returns a seed that is unrelated to the seed for any other arguments.

    Runs with neighbouring seeds therefore share no episode.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), *indices))
    return int(sequence.generate_state(1)[0] >> 1)  # some envs take only a signed 32-bit seed


SUCCESS_KEYS = ("success", "is_success")  # the later one wins
SHAPING = ("wrappers", "frame_stack", "action_repeat", "pixels", "action_bound", "action_history")
LIMITS = {
    "frame_stack": 64, "action_history": 64, "action_repeat": 1000, "pixels": 1024, "goals": 100,
    "steps": 1000,
}  # fmt: skip


class Recipe(NamedTuple):
    name: str  # empty, for whatever an env server serves
    kwargs: dict[str, Any] = {}  # noqa: RUF012
    info_keys: tuple[str, ...] = ()  # what each step passes on from its `info`
    batch_keys: tuple[str, ...] = ()  # those of them that replay keeps
    wrappers: list[Any] = []  # noqa: RUF012
    frame_stack: int | None = None
    action_repeat: int = 1
    action_history: int = 0
    pixels: int | None = None
    action_bound: float | None = None
    privileged: str | None = None  # the keys of the observation that only the critics see
    images: str = "bounded"  # which boxes of the right shape are images; or "all", or "none"
    origin: dict[str, list[float]] = {}  # noqa: RUF012
    origin_above: float | None = None  # look for an origin, if a reading is larger than this
    goals: int | None = None  # how many new goals each step is relabelled with
    steps: int = 1  # how many steps a relabelled transition spans
    masks: bool = True  # whether to look for an action mask
    first_seed: int = 0  # the seed of any reset that is needed while making the env
    key_order: dict[str, list[str]] = {}  # noqa: RUF012
    num_envs: int | None = None  # overrides a batched simulator's own number of envs
    autoreset: str = "auto"  # how such a simulator resets its envs
    finds_mode: bool = True  # whether to step it to learn that, if need be
    critic_groups: bool = False  # whether keys of the usual names are privileged
    auto_reset: bool = True  # if False, an episode starts only when it is asked for
    timeout: float | None = None
    notices: bool = False  # whether to print what the checks find
    factory: Callable[..., Any] | None = None

    def to_json(self) -> dict[str, Any]:
        chosen = {}
        for field, value in self._asdict().items():
            if value != self._field_defaults.get(field, value):
                chosen[field] = value
        chosen.pop("factory", None)
        chosen.pop("num_envs", None)  # a group in another process is never batched
        return chosen | {"env": self.name or None, "kwargs": self.kwargs}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Recipe":
        fields = {key: data[key] for key in cls._fields[1:] if key in data and key != "factory"}
        recipe = cls(data["env"] or "", **fields)
        return recipe._replace(
            info_keys=tuple(recipe.info_keys), batch_keys=tuple(recipe.batch_keys)
        )

    def shaping(self) -> dict[str, Any]:
        """Returns the wrapping that the recipe asks for, without options that change nothing."""
        asked = {key: getattr(self, key) for key in SHAPING}
        if self.goals:
            asked["hindsight"] = [self.goals, self.steps]
        shaping = {}
        for key, value in asked.items():
            is_neutral = value == 1 and key not in ("action_bound", "action_history")
            if value and not is_neutral:
                shaping[key] = value
        return shaping


def recipe_of(settings: Settings) -> Recipe:
    first = "evaluation" if settings.eval_runs else "training"
    info_keys = [*SUCCESS_KEYS, *settings.info_columns]
    if settings.her:
        info_keys.extend(HINDSIGHT_KEYS)
    if settings.log_info:
        info_keys.extend(settings.log_info.split(","))
    return Recipe(
        settings.env,
        settings.env_kwargs,
        info_keys=tuple(info_keys),
        images={"none": "none", "auto": settings.auto_images}.get(settings.encoder, "all"),
        origin=settings.origin or {},
        batch_keys=tuple(settings.info_columns),
        goals=settings.her_goals if settings.her else None,
        steps=settings.n_step if settings.her else 1,
        masks=settings.masks,
        first_seed=derive_seed(settings.seed, first, 0, 0),
        num_envs=settings.worker if settings.worker > 1 else None,
        key_order=settings.key_order,
        privileged=settings.privileged,
        critic_groups=settings.is_new and "privileged" not in settings.given_flags,
        autoreset=settings.autoreset,
        timeout=settings.env_timeout,
        factory=settings.factory,
        **{name: getattr(settings, name) for name in SHAPING},
    )
