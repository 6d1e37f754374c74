"""--init_from: a new run that starts from another's weights, with a new replay and optimisers."""

from typing import Any

import numpy as np
import torch

from ..config.settings import Settings
from ..envs.task import Task
from ..errors import UserError
from ..records.checkpoint import reading_checkpoint
from ..records.policy_file import SavedPolicy
from ..sac import SAC
from ..state import State, matched

MOMENTS = (".step", ".exp_avg", ".exp_avg_sq", ".max_exp_avg_sq")


def start_from(source: SavedPolicy, settings: Settings, learner: SAC, task: Task) -> None:
    """Loads the weights of `source` into the learner.

    A run's folder gives all networks, the statistics and the temperature. A policy file gives only
    the actor.
    """
    if source.task and source.task.sizes() != task.sizes():
        raise UserError(
            f"--init_from {settings.init_from} has {source.task.sizes()}, and {task.name} has "
            f"{task.sizes()}. Give an env of the same sizes, with the same wrappers."
        )
    _load_actor(source, learner)
    if source.checkpoint is None:
        return
    with reading_checkpoint(source.checkpoint, without="loop") as state:
        fresh = learner.state_dict()
        stored = matched(state["learner"], like=fresh)
        temperature = stored.pop("temperature")
        wanted = [name for name in fresh if not name.endswith(MOMENTS) and name != "temperature"]
        weights = {name: stored[name] for name in wanted if name in stored}
        critics = {name for name in stored if name.startswith("critic.")}
        has_spare = any(name not in fresh and not name.endswith(MOMENTS) for name in critics)
        if has_spare or _shapes(weights) != _shapes({name: fresh[name] for name in wanted}):
            raise UserError(
                f"The critics of {settings.init_from} are not those that the flags ask for. Leave "
                f"out the flags that shape them, or take the actor alone: --init_from {source.path}"
            )
        is_chosen = settings.alpha is not None or "initial_alpha" in settings.changed()
        if not is_chosen and np.isfinite(temperature).all():  # or else it was fixed at 0
            weights["temperature"] = torch.as_tensor(temperature).expand_as(fresh["temperature"])
        learner.load_state_dict(fresh | weights)


def _load_actor(source: SavedPolicy, learner: SAC) -> None:
    """Loads the actor's weights, ignoring the wrapper that --privileged puts around an actor."""
    actor = learner.whole_actor
    stored = {name.replace("public.", "", 1): value for name, value in source.weights.items()}
    weights = {name: stored.get(name.replace("public.", "", 1)) for name in actor.state_dict()}
    if len(weights) != len(stored) or _shapes(weights) != _shapes(actor.state_dict()):
        raise UserError(
            f"The actor of {source.path} is not the one that the flags ask for. Leave out the "
            "flags that shape it, such as -layer_size."
        )
    actor.load_state_dict(weights)


def _shapes(state: State) -> dict[str, Any]:
    return {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
