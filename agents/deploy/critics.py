"""A run's trained critics, for use outside sackit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..envs.task import Task
from ..errors import UserError, told
from ..records.checkpoint import reading_checkpoint
from ..records.policy_file import SavedPolicy
from ..sac import SAC
from ..train.diagnosis import Diagnosis


class TrainedCritics:
    def __init__(self, learner: SAC, saved: SavedPolicy, settings: Settings, task: Task) -> None:
        """Loads the checkpoint of the `saved` policy's run into `learner`."""
        if saved.checkpoint is None:
            raise UserError(
                f"{saved.path} holds only the actor. Give the folder of a run with its checkpoint."
            )
        with reading_checkpoint(saved.checkpoint, without="loop") as state:
            learner.load_state_dict(state["learner"])
        self.diagnosis = Diagnosis(learner, bool(task.choices), bool(settings.recurrent))
        self.task = task

    def __call__(self, observations: Sequence[Any], actions: Sequence[Any]) -> np.ndarray:
        """Returns each critic's Q for each pair, as `[critics, pairs]`, in the env's own units.

        With a memory, the pairs must be the steps of one episode, from its start.
        """
        remedy = "Give a list of observations, and a list with an action for each."
        try:
            if len(observations) != len(actions) or not len(actions):
                raise UserError(remedy)
            rows = np.array([self.task.observation(observation) for observation in observations])
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{remedy} These gave {told(error)}") from error
        taken = np.array([self.task.actions.checked(action) for action in actions])
        return self.diagnosis.values(rows, taken)
