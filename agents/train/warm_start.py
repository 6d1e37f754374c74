"""--init_from: a new run that starts from another's weights, with a new replay and optimisers."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config.files import read_config
from ..config.flags import command_line
from ..config.settings import FLAGS, Settings
from ..deploy.playback import load_weights
from ..envs.task import Task
from ..errors import UserError
from ..log import say
from ..records.checkpoint import reading_checkpoint
from ..records.policy_file import SavedPolicy, read_policy
from ..sac import SAC

OF_THE_ENV = ("env", "env_kwargs", "wrappers")
MOMENTS = (".step", ".exp_avg", ".exp_avg_sq", ".max_exp_avg_sq")


def source_of(settings: Settings) -> tuple[SavedPolicy, Path | None]:
    """A run's folder also offers its checkpoint, with the critics. A policy file does not."""
    saved = read_policy(str(settings.init_from), settings.runs_dir)
    checkpoint = saved.path.with_name("checkpoint.npz")
    is_folder = Path(str(settings.init_from)).name != saved.path.name
    return saved, checkpoint if is_folder and checkpoint.exists() else None


def with_inherited(given: dict[str, Any]) -> dict[str, Any]:
    """The flags that shape the weights, and the env, are the source's unless they are given."""
    if not given.get("init_from") or given.get("resume"):
        return given
    saved, checkpoint = source_of(Settings(**given))
    stored = Settings(
        **read_config(checkpoint.with_name("config.json")) if checkpoint else saved.flags
    )
    names = [name for name, flag in FLAGS.items() if flag.inherited or flag.policy == "network"]
    if "env" not in given and not given.get("remote"):
        names += OF_THE_ENV
    known = FLAGS if checkpoint else saved.flags
    taken = {n: getattr(stored, n) for n in names if n in known and n not in (*given, "patched")}
    shown = {n: taken[n] for n in stored.changed() if n in taken and not FLAGS[n].hidden}
    say(f"Starting from {checkpoint or saved.path}. {' '.join(command_line(shown))}".strip())
    return taken | given


def stored_task(settings: Settings) -> Task | None:
    """Of the policy that the run goes on from. A file that cannot be read is reported later."""
    with suppress(UserError):
        if settings.resume:
            return read_policy(Path(settings.resume, "policy.pt")).task
        if settings.init_from:
            return source_of(settings)[0].task
    return None


def load_source(settings: Settings, learner: SAC, task: Task) -> None:
    """A run that resumes has its own weights by now, unless it was killed before it saved any."""
    if not settings.init_from or (settings.resume and Path(settings.resume, "policy.pt").exists()):
        return
    saved, checkpoint = source_of(settings)
    if saved.task and saved.task.sizes() != task.sizes():
        raise UserError(
            f"--init_from {settings.init_from} has {saved.task.sizes()}, and {task.name} has "
            f"{task.sizes()}. Give an env of the same sizes, with the same wrappers."
        )
    mismatch = UserError(
        f"The networks of {settings.init_from} are not those that the flags ask for. Leave out the "
        "flags that shape them. For other critics, give its policy.pt, which is the actor alone."
    )
    if shapes(saved.weights) != shapes(learner.whole_actor.state_dict()):
        raise mismatch
    load_weights(learner.whole_actor, replace(saved, unscaled=False), task)
    if checkpoint is not None:
        with reading_checkpoint(checkpoint, only="learner") as state:
            weights = {k: v for k, v in state["learner"].items() if not k.endswith(MOMENTS)}
            fresh = learner.state_dict()
            if shapes(weights) != shapes({k: fresh[k] for k in fresh if not k.endswith(MOMENTS)}):
                raise mismatch
            chosen = settings.alpha is not None or "initial_alpha" in settings.changed()
            if chosen or weights["temperature"] < -100:  # the latter was fixed at 0
                del weights["temperature"]
            learner.load_state_dict(fresh | weights)


def shapes(state: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
