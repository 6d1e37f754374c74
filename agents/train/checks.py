"""Checks that the parts suit the task and each other."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..config.capacity import refuse_beyond, usable_memory
from ..config.settings import Settings
from ..envs.layout import dotted, is_image, leaves
from ..envs.make import describe_error
from ..envs.task import Task
from ..errors import UserError
from ..protocols import BinnedReturns
from ..sac import SAC
from .modes import acting

ROWS = 13  # a size that no other axis is likely to have
ACTING_BUILDERS = {"build_trunk", "build_encoder", "build_actor", "build_rollout", "build_window"}


def check_patches(settings: Settings, patched: str | None) -> None:
    """Refuses replaced builders that other processes would miss, or that a resumed run lacks.

    `patched` names the builders that are replaced now, and `settings` those of a stored run.
    """
    now = set(patched.split(",")) if patched else set()
    elsewhere = set()
    if settings.hogwild:
        elsewhere = now - {"build_evaluator"}
    elif settings.realtime:
        elsewhere = now - {"build_evaluator", "build_rollout", "build_window"}
    elif settings.actors:
        elsewhere = now & ACTING_BUILDERS
    if elsewhere:
        raise UserError(
            f"run.{min(elsewhere)} is replaced in this process only, and the run has others. Put "
            "the function in a file, and name that with --parts."
        )
    before = set(settings.patched.split(",")) if settings.patched else set()
    missing = before - now
    if missing:
        raise UserError(
            f"{settings.resume} was started with run.{min(missing)} replaced. Replace it in the "
            "same way, and resume with run.train."
        )


def check_images(settings: Settings, task: Task, encoder_class: Callable[..., nn.Module]) -> None:
    """Builds the encoder without allocating its weights, to see whether it suits the images."""
    idle = {"encoder", "shift"} & set(settings.changed())
    if idle and not task.images and settings.encoder != "none" and not settings.parts:
        raise UserError(
            f"{task.name} has no image for --{min(idle)}. Add --pixels 84, or drop it. A plane of "
            "floats counts as an image once it has a channel axis."
        )
    try:
        with torch.device("meta"):
            encoder = encoder_class(task.pictures, settings.encoder, settings.shift)
    except ValueError as error:
        raise UserError(f"In {task.name}, {error}. Use --encoder auto.") from None
    kept = sum(getattr(layer, "activations", 0) for layer in encoder.modules())
    weights = sum(weight.numel() for weight in encoder.parameters())
    if settings.device == "cpu":
        size = 4 * settings.batch * kept + 16 * weights
        refuse_beyond(usable_memory(), size, "One update of the encoder", "-bs, -w or --pixels")


def check_task(settings: Settings, task: Task, stored: Task | None) -> None:
    """Refuses a task that does not suit the settings, or the run that is resumed.

    `stored` is the task of the policy that the run goes on from.
    """
    if settings.resume and stored and stored.sizes() != task.sizes():
        raise UserError(
            f"{settings.resume} began with {stored.sizes()}, and {task.name} now has "
            f"{task.sizes()}. Give the env as it was."
        )
    if settings.smooth and not task.continuous:
        raise UserError(f"--smooth is for continuous actions, and these are {task.action_space}.")
    _check_prediction(settings, task)
    _check_privileged(settings, task)


def _check_prediction(settings: Settings, task: Task) -> None:
    if settings.predict and task.choices:
        raise UserError(
            f"--predict needs critics that are given the action, and those for {task.action_space} "
            "value every choice at once. Leave it out."
        )


def check_trunk(owner: nn.Module | None) -> None:
    """Refuses --predict if there is no `owner`, the part of the critics that has a `trunk`."""
    if owner is None:
        raise UserError(
            "--predict needs the features of the critics' `trunk`, and yours have no such "
            "attribute. Add it, or give --predict 0."
        )


def _check_privileged(settings: Settings, task: Task) -> None:
    """Refuses --privileged keys that the env lacks, or that cannot be for the critics alone.

    This holds only in training. A policy can be played on an env that lacks those keys.
    """
    if not settings.privileged:
        return
    paths = [path for path, _ in leaves(task.observation_space)]
    known = []  # every key that can be named, at any depth
    for path in paths:
        for end in range(1, len(path) + 1):
            prefix = path[:end]
            if all(isinstance(key, str) for key in prefix):
                known.append(dotted(prefix))
    unknown = [key for key in settings.privileged.split(",") if key not in known]
    if unknown:
        key = unknown[0]
        remedy = "Wrap it to observe a Dict, with the critics' numbers under a key of their own."
        if known:
            remedy = f"Its keys are: {', '.join(dict.fromkeys(known))}."
        if settings.init_from:
            remedy += " To go on without it, give the source's policy.pt and --privileged None."
        raise UserError(f"--privileged names {key!r}, which {task.name} does not observe. {remedy}")
    secret = [part for part in task.layout.parts if part.role == "privileged"]
    if len(secret) == len(paths):
        raise UserError(f"--privileged leaves the actor nothing of {task.name}. Name fewer keys.")
    for part in secret:
        if part.path[0] == "action_mask" and task.mask:
            raise UserError("The actor must see the action mask. Take it out of --privileged.")
        if part.path[0] == "desired_goal" and settings.her:
            raise UserError("The actor must see its goal. Take it out of --privileged.")
        if is_image(part.space, task.shaping) and settings.encoder != "none":
            raise UserError(
                f"--privileged takes vectors, and {part.name} is an image, for which the critics "
                "have no encoder of their own. Flatten it in a wrapper."
            )


def check_encoder(task: Task, encoder: object) -> None:
    if task.layout.images and encoder is None:
        raise UserError(
            f"{task.name} observes images of shape {task.layout.images[0].shape}, and "
            "build_encoder returns None. Return a network, or flatten them with --encoder none."
        )


def check_gathers(replay: Any) -> None:
    while hasattr(replay, "gather") and hasattr(replay, "replay"):
        replay = replay.replay
    if not hasattr(replay, "gather"):
        raise UserError(
            f"--recurrent reads steps by their places, and {type(replay).__name__} has no "
            "gather(indices, weights). Derive it from buffers.UniformReplay."
        )


def check_shapes(learner: SAC, task: Task) -> None:
    """Calls each part once, and leaves no trace. A wrong shape would broadcast silently."""
    before = {}
    for name, value in learner.state_dict().items():
        before[name] = value.detach().clone() if torch.is_tensor(value) else copy.deepcopy(value)
    networks = nn.ModuleList([learner.whole_actor, learner.critic])
    with acting(networks), torch.random.fork_rng(devices=[]):
        _call_each_part(learner, task)
    learner.load_state_dict(before)


def _call_each_part(learner: SAC, task: Task) -> None:
    device = learner.temperature.log_value.device
    noise = torch.Generator(device)
    rows = np.zeros((ROWS, task.layout.size), np.uint8 if task.layout.images else np.float32)
    seen = torch.as_tensor(rows, device=device)
    encoder = learner.encoder
    if isinstance(encoder, nn.Module):
        seen = _shaped("The encoder", lambda: encoder(seen), ROWS, "features")
    policy = _called("The actor", lambda: learner.actor(seen))
    if not hasattr(policy, "sample"):
        kind = "categorical.Categorical" if task.choices else "policy.SquashedGaussian"
        raise UserError(f"The actor returns a {type(policy).__name__}. Return a networks.{kind}.")
    kinds = 2 if task.is_mixed else 1
    actions = _shaped("The policy's mode()", policy.mode, ROWS, task.action_size)
    _shaped("The policy's sample()[0]", lambda: policy.sample(noise)[0], ROWS, task.action_size)
    _shaped("The policy's sample()[1]", lambda: policy.sample(noise)[1], ROWS, kinds)
    if task.choices:
        _shaped("The policy's log_probs", lambda: policy.log_probs, ROWS, task.choices)
    bonus = learner.bonus
    if bonus is not None:
        _shaped("The bonus", lambda: bonus(policy, actions, learner.temperature.value()), ROWS, 1)
    taus = learner.returns.taus(noise)
    if task.choices:
        inputs = [seen]
        choices = [task.choices]
    else:
        inputs = [seen, actions]
        choices = []
    try:
        outputs = getattr(learner.returns, "outputs", 1 if taus is None else len(taus))
        shape = "critics", ROWS, *choices, outputs
        _shaped("The critic", lambda: learner.critic(*inputs, taus=taus), *shape)
    except UserError as error:
        if isinstance(learner.returns, BinnedReturns):
            raise UserError(f"{error} The last axis has a logit for each of --bins.") from None
        if taus is None:
            raise
        raise UserError(
            f"{error} The last axis has a value for each of `taus`. For a critic that predicts "
            "only the mean, add -dist 0."
        ) from None


def _called(part: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        raise UserError(f"{part} fails on a batch of {ROWS}: {describe_error(error)}.") from error


def _shaped(part: str, call: Callable[[], Any], *wanted: int | str) -> Tensor:
    """Returns the result of `call`, and refuses it unless it is a tensor of the `wanted` shape.

    A word in `wanted` is an axis of any size.
    """
    result = _called(part, call)
    if isinstance(result, Tensor):
        if _fits(result.shape, wanted):
            return result
        found = str(list(result.shape))
    else:
        found = f"a {type(result).__name__}"
    raise UserError(
        f"{part} returns {found} for a batch of {ROWS}. It must be a tensor of "
        f"[{', '.join(map(str, wanted))}]."
    )


def _fits(shape: torch.Size, wanted: tuple[int | str, ...]) -> bool:
    if len(shape) != len(wanted):
        return False
    for size, wanted_size in zip(shape, wanted, strict=True):
        if isinstance(wanted_size, int) and size != wanted_size:
            return False
    return True
