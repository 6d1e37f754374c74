"""A learner's whole state as named tensors, for checkpoints and for Hogwild's shared memory."""

import numpy as np
import torch
from torch import Tensor

from .sac import SAC


def learner_tensors(learner: SAC) -> dict[str, Tensor]:
    """The live tensors: weights, targets, temperature, and Adam's moments and step counts."""
    tensors = {"temperature": learner.temperature.log_value}
    for name in ("actor", "critic", "target_critic"):
        tensors |= getattr(learner, name).state_dict(prefix=f"{name}.", keep_vars=True)
    for index, part in enumerate(learner.preparations):
        if isinstance(part, torch.nn.Module):
            tensors |= part.state_dict(prefix=f"preparation{index}.", keep_vars=True)
    optimised = [
        (learner.actor_optimizer, learner.actor.named_parameters("actor")),
        (learner.critic_optimizer, learner.critic.named_parameters("critic")),
        (learner.temperature.optimizer, [("temperature", learner.temperature.log_value)]),
    ]
    for optimizer, parameters in optimised:
        for name, parameter in parameters:
            state = optimizer.state[parameter]
            if not state:  # torch's Adam would create these at its first step
                state["step"] = torch.zeros(())
                state["exp_avg"] = torch.zeros_like(parameter)
                state["exp_avg_sq"] = torch.zeros_like(parameter)
            tensors |= {f"{name}.{key}": value for key, value in state.items()}
    return tensors


def to_arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


@torch.no_grad()
def load_arrays(tensors: dict[str, Tensor], arrays: dict[str, np.ndarray]) -> None:
    """Copies in place, so optimisers and tapes keep pointing at the right memory."""
    for name, tensor in tensors.items():
        if arrays[name].shape != tensor.shape:
            raise ValueError(f"{name} has shape {arrays[name].shape}, not {tuple(tensor.shape)}")
        tensor.copy_(torch.tensor(arrays[name]))
