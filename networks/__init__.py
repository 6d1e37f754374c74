"""Each actor or critic is a trunk (MLP, D2RL) under a head. They need torch and numpy."""

from .batch_norm import with_batch_norm
from .categorical import CategoricalActor
from .conv import ImageEncoder
from .critic import ScalarCritic
from .d2rl import D2RL
from .dense import Dense
from .encoder import Encoder
from .factored import FactoredActor
from .histogram import HistogramCritic
from .iqn import IQNCritic
from .masked import Masked
from .memory import Memory
from .mixed import MixedActor
from .mlp import MLP
from .normalizer import Normalized, Normalizer
from .policy import GaussianActor
from .predicting import Predicting, owner_of_trunk
from .privileged import Estimating, Privileged, Public
from .rms_norm import with_rms_norm
from .unit_norm import to_unit_norm

__all__ = [
    "D2RL",
    "MLP",
    "CategoricalActor",
    "Dense",
    "Encoder",
    "Estimating",
    "FactoredActor",
    "GaussianActor",
    "HistogramCritic",
    "IQNCritic",
    "ImageEncoder",
    "Masked",
    "Memory",
    "MixedActor",
    "Normalized",
    "Normalizer",
    "Predicting",
    "Privileged",
    "Public",
    "ScalarCritic",
    "owner_of_trunk",
    "to_unit_norm",
    "with_batch_norm",
    "with_rms_norm",
]
