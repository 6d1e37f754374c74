"""What run.py and the scripts use from this folder, under one import. It loads torch."""

# ruff: noqa: F401
from .collectors.actions import Actions
from .collectors.given import flags_for
from .collectors.group import Group
from .collectors.layout import Layout
from .collectors.make import describe, make_env
from .collectors.seeds import derive_seed
from .collectors.task import Task
from .collectors.vector import Collector
from .collectors.wrappers import shaped
from .config.parts import patched, replaceable
from .config.presets import with_preset
from .config.settings import ENTROPY_SHARE, Settings
from .cvar import RiskAverse
from .discrete_sac import DiscreteSAC, EveryAction
from .errors import UserError
from .factored_sac import ComparedDraws, FactoredSAC, JointFactoredSAC
from .held_noise import HeldNoise
from .histogram import HistogramReturn
from .huber import HuberReturn
from .ipc.modules import importable_name
from .joint_batch import JointBatches, JointBatchSAC
from .legal_entropy import LegalEntropy
from .lr_decay import LinearDecay
from .modes import acting
from .munchausen import Munchausen
from .observers import Experience, Observer, RecordedReplay, Statistics, learning_from_rows
from .protocols import Batch, Bonus, MakeOptimizer, Preparation, Returns
from .quantile import QuantileReturn
from .records.demonstrations import Demonstrations
from .records.policy_file import original_env, read_policy
from .return_scale import EnvReturns, ReturnScale
from .returns import ExpectedReturn
from .reward_scale import RewardScale
from .runners.actor_count import settle_actors
from .runners.apex import ApexLoop
from .runners.builders import Builders
from .runners.cluster import connected
from .runners.contracts import check_encoder, check_images, check_patches, check_shapes
from .runners.envs import check_envs_of_workers, open_evaluation_env, open_training_envs
from .runners.evaluation import Evaluator
from .runners.hints import ScaleHint
from .runners.hogwild import HogwildLoop
from .runners.isolation import Isolation
from .runners.launch import run_to_end
from .runners.machine import check_machine, pick_threads, using_threads
from .runners.playback import load_weights, open_playback, play, play_back
from .runners.randomness import seeded_globally
from .runners.recipes import recipe_of
from .runners.rollout import Rollout
from .runners.stop import Stop
from .runners.supervisor import Loop, Supervisor
from .runners.sync import SyncLoop
from .runners.trained import TrainedPolicy
from .runners.trainer import Replay, Trainer
from .runners.warm_start import load_source, with_inherited
from .sac import SAC, SampledActions
from .temperature import Temperature
from .truncated import TruncatedReturn
from .tuned.adam import FusedAdam
from .tuned.native.sum_tree import native_sum_tree
from .tuned.tape import Eager, Tape

see_through = run_to_end  # its name in the first release
