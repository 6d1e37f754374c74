"""Opens a run's folder, tells the user what will run, and sees it through."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..errors import quoted
from ..log import say, warn
from ..records.folder import new_folder, only_writer, write_config
from .machine import pick_threads, uses_bf16
from .supervisor import Supervisor

LARGE_BATCH = 4096


def banner(supervisor: Supervisor) -> str:
    settings = supervisor.settings
    rate = "free-running"
    if settings.hold_ratio:
        actors = int(settings.actors) or 1
        rate = f"{settings.updates / settings.worker / actors:.3g}"
    path = "compiled" if settings.taped else "plain PyTorch"
    if uses_bf16(settings):
        path += " in bfloat16"
    return (
        f"{' + '.join(['SAC', *settings.add_ons])} on {settings.env} ({supervisor.task.sizes()})\n"
        f"batch {settings.batch}, {rate} updates per "
        f"frame, {settings.worker} env(s) {supervisor.loop.kind}, "
        f"{path} on {settings.device} with {pick_threads(settings)} thread(s)"
    )


def open_folder(stack: ExitStack, supervisor: Supervisor) -> Path:
    """Returns the run's folder, new or resumed, with its config written and its lock held.

    Everything that can be refused comes before the folder is made or changed.
    """
    settings = supervisor.settings
    if settings.resume:
        folder = Path(settings.resume)
        stack.enter_context(only_writer(folder))
        supervisor.restore(folder)
        say(f"Resuming {folder} at frame {supervisor.loop.frames}.")
        if supervisor.status.finished(settings):
            if supervisor.status.reached(settings):
                limit = "--stop_at"
            elif supervisor.loop.frames >= settings.frames:
                limit = "-frames"
            else:
                limit = "-ep"
            say(f"It has finished. To extend it, give a larger {limit}.")
    else:
        name = settings.info or settings.default_info
        folder = new_folder(settings.runs_dir, name)
        stack.enter_context(only_writer(folder))
        if folder.name != Path(name).name:
            say(f"{folder.with_name(Path(name).name)} exists, and is left as it is.")
        say(f"Writing to {folder}")
        settings = replace(settings, info=Path(name).with_name(folder.name).as_posix())
        supervisor.settings = settings
    machine = {"threads": pick_threads(settings), "envs": supervisor.loop.kind}
    write_config(folder / "config.json", settings, machine)
    say(banner(supervisor))
    if settings.batch > max(LARGE_BATCH, settings.batch_size):
        warn(
            f"-w {settings.worker} multiplies the batch to {settings.batch}, which makes updates "
            "slow. Add --preset fast, or --scale_batch 0 --updates 4."
        )
    return folder


def run_to_end(stack: ExitStack, supervisor: Supervisor) -> Path:
    folder = open_folder(stack, supervisor)
    settings = supervisor.settings
    if settings.frames <= settings.learning_starts:
        warn(
            f"The run ends within --learning_starts {settings.learning_starts}: it will not learn."
        )
    supervisor.run(folder)
    folder = supervisor.live.last
    frames = supervisor.loop.frames
    place = quoted(folder)
    if supervisor.status.reached(settings):
        say(f"Reached --stop_at {settings.stop_at:g} at frame {frames}.")
    if supervisor.stop.signal or supervisor.called_off:
        say(f"Stopped at frame {frames}. To continue: --resume {place}")
    elif settings.factory is None:
        say(f"Done. To evaluate the policy: --saved_model {place}")
    else:
        say(f"Done. To evaluate the policy: run.evaluate({str(folder)!r}, env=...)")
    return folder
