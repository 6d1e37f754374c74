"""All that it takes to make an env again, in this process or in another, and a run's seeds."""

from collections.abc import Callable
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ..config.settings import Settings
from .hindsight import HINDSIGHT_KEYS


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """Unrelated for any two different calls, so neighbouring run seeds share no episode."""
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
    privileged: str | None = None  # keys, which the task sets apart
    images: str = "bounded"  # which boxes of the right shape are images; or "all", or "none"
    origin: dict[str, list[float]] = {}  # noqa: RUF012
    origin_above: float | None = None  # look for an origin, if a reading is larger than this
    goals: int | None = None  # for each step, to relabel it with
    steps: int = 1  # that a relabelled row spans
    masks: bool = True  # whether to look for an action mask
    first_seed: int = 0  # of the reset that this may take
    key_order: dict[str, list[str]] = {}  # noqa: RUF012
    num_envs: int | None = None  # to ask of a batched simulator, in place of its own number
    autoreset: str = "auto"  # how such a simulator resets its envs
    finds_mode: bool = True  # whether to step it to learn that, if need be
    critic_groups: bool = False  # whether keys of the usual names are privileged
    auto_reset: bool = True  # or else an episode starts only when it is asked for
    timeout: float | None = None
    notices: bool = False  # whether to print what the checks find
    factory: Callable[..., Any] | None = None

    def to_json(self) -> dict[str, Any]:
        chosen = {k: v for k, v in self._asdict().items() if v != self._field_defaults.get(k, v)}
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
        """The wrapping that it asks for."""
        asked = {key: getattr(self, key) for key in SHAPING}
        asked["hindsight"] = self.goals and [self.goals, self.steps]
        return {
            key: value
            for key, value in asked.items()
            if value and (value != 1 or key in ("action_bound", "action_history"))
        }


def recipe_of(settings: Settings) -> Recipe:
    first = "evaluation" if settings.eval_runs else "training"
    return Recipe(
        settings.env,
        settings.env_kwargs,
        info_keys=(
            *SUCCESS_KEYS,
            *settings.info_columns,
            *HINDSIGHT_KEYS * settings.her,
            *(settings.log_info.split(",") if settings.log_info else ()),
        ),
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
