"""What run.py and the scripts use from this folder, under one import. It loads torch."""

# ruff: noqa: F401
from .collect.collector import Collector
from .collect.group import Group
from .collect.on_device import DeviceCollector, stays_on
from .config.parts import patched, replaceable, replaced_whole
from .config.presets import NEED_OWN, with_preset
from .config.settings import ENTROPY_SHARE, MIXED_SHARE, Settings
from .cvar import RiskAverse
from .deploy.playback import load_weights, open_playback, play, play_back
from .deploy.trained import TrainedPolicy
from .discrete_sac import DiscreteSAC, EveryAction
from .envs.actions import Actions
from .envs.given import flags_for
from .envs.layout import Layout
from .envs.make import describe, make_env
from .envs.recipe import derive_seed, recipe_of
from .envs.task import Task
from .envs.wrappers import shaped
from .errors import UserError
from .extras import InfoColumns, Logged
from .factored_sac import ComparedDraws, FactoredSAC, JointFactoredSAC
from .held_noise import HeldNoise
from .histogram import HistogramReturn
from .huber import HuberReturn
from .ipc.modules import importable_name
from .ipc.stop import Stop
from .joint_batch import JointBatches, JointBatchSAC
from .legal_entropy import LegalEntropy
from .log import hushed, warn
from .lr_decay import LinearDecay
from .mixed_sac import MixedDraws
from .modes import acting
from .munchausen import Munchausen
from .observers import Experience, Observer, RecordedReplay, Statistics, learning_from_rows
from .protocols import Batch, Bonus, MakeOptimizer, Preparation, Returns
from .quantile import QuantileReturn
from .records.demonstrations import Demonstrations
from .records.policy_file import original_env, read_policy
from .remembering import Remembering
from .return_scale import EnvReturns, ReturnScale
from .returns import ExpectedReturn
from .reward_scale import RewardScale
from .sac import SAC, SampledActions
from .scale.actor_count import settle_actors
from .scale.apex import ApexLoop
from .scale.cluster import connected
from .scale.hogwild import HogwildLoop
from .scale.processes import Builders
from .temperature import Temperature
from .train.checks import (
    check_encoder,
    check_gathers,
    check_images,
    check_patches,
    check_prediction,
    check_privileged,
    check_shapes,
)
from .train.evaluation import Evaluator
from .train.hints import ScaleHint, TroubleHint
from .train.isolation import Isolation, seeded_globally
from .train.launch import run_to_end
from .train.machine import check_machine, pick_threads, using_threads
from .train.opening import check_envs_of_workers, open_evaluation_env, open_training_envs
from .train.rollout import Rollout
from .train.supervisor import Loop, Supervisor
from .train.sync import SyncLoop
from .train.trainer import Replay, Trainer, compiled
from .train.warm_start import load_source, stored_task, with_inherited
from .truncated import TruncatedReturn
from .tuned.adam import FusedAdam
from .tuned.native.sum_tree import native_sum_tree
from .tuned.tape import Eager, Tape
from .wary import WaryReturn

see_through = run_to_end  # its name in format version 1
