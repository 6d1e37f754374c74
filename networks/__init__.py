"""Actors and critics. A network is a trunk (MLP, D2RL) under a head. Needs only torch."""

from .categorical import CategoricalActor
from .critic import ScalarCritic
from .d2rl import D2RL
from .encoder import Encoder
from .iqn import IQNCritic
from .mlp import MLP
from .normalizer import Normalized, Normalizer
from .policy import GaussianActor

__all__ = [
    "D2RL",
    "MLP",
    "CategoricalActor",
    "Encoder",
    "GaussianActor",
    "IQNCritic",
    "Normalized",
    "Normalizer",
    "ScalarCritic",
]
