"""The parts that run.py's builders use from this folder, under one import. It loads torch.

The manual shows `Settings`, `SAC`, `Batch`, `FusedAdam`, `Logged` and `compiled`. The other names
may change from one release to the next.
"""

# ruff: noqa: F401
from .collect.collector import Collector
from .collect.group import Group
from .collect.on_device import DeviceCollector, stays_on
from .config.parts import replaceable
from .config.settings import ENTROPY_SHARE, MIXED_SHARE, Settings
from .discrete_sac import EveryAction
from .envs.recipe import derive_seed
from .envs.task import Task
from .errors import UserError
from .munchausen import Munchausen
from .protocols import (
    Batch,
    Bonus,
    Experience,
    MakeOptimizer,
    Preparation,
    Returns,
    Statistic,
    Valuation,
)
from .quantile import QuantileReturn
from .records.demonstrations import Demonstrations
from .refinements.ceiling import Ceiling
from .refinements.cvar import RiskAverse
from .refinements.extras import InfoColumns, Logged
from .refinements.factored_sac import ComparedDraws
from .refinements.held_noise import HeldNoise
from .refinements.histogram import EvenBins, HistogramReturn, WideningBins
from .refinements.huber import HuberReturn
from .refinements.joint_batch import JointBatches
from .refinements.legal_entropy import LegalEntropy
from .refinements.lr_decay import LinearDecay
from .refinements.mixed_sac import MixedDraws
from .refinements.remembering import Remembering
from .refinements.return_scale import ReturnScale
from .refinements.reward_scale import RewardScale
from .refinements.smooth import Smoothness
from .refinements.truncated import TruncatedReturn
from .refinements.value_scale import RelativeValues, ValueScale
from .refinements.wary import WaryReturn
from .returns import ExpectedReturn
from .sac import SAC, SampledActions
from .temperature import Temperature
from .train.apprentice import Apprenticeship
from .train.checks import check_gathers, check_trunk
from .train.evaluation import Evaluator
from .train.hints import PaceHint, ScaleHint, TroubleHint
from .train.machine import pick_threads
from .train.modes import acting
from .train.rollout import Rollout
from .train.sync import SyncLoop
from .train.trainer import Hook, Replay, Trainer, compiled, make_optimizers_recordable
from .tuned.adam import FusedAdam
from .tuned.native.sum_tree import native_sum_tree
from .tuned.tape import Eager, Tape
