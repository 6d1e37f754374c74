import errno
import os
import signal
from unittest import mock

import pytest
from support import (
    EVERYTHING,
    REFINED,
    TINY,
    checkpoint,
    curves,
    finish,
    fork,
    linux_only,
    read_until,
    rows,
    slow,
    start,
    weights,
)

import run
from agents.train.sync import SyncLoop

OFTEN = "-eval_every 70 --checkpoint_every 110 --log_every 30"


def outcome(folder):
    return weights(folder), rows(folder), curves(folder)


@pytest.fixture
def interrupt(sackit, monkeypatch):
    """Runs until the step that starts at a frame, and stops there as the second Ctrl-C does."""

    def command(flags, frame):
        step = SyncLoop.step

        def stopping(loop, progress):
            if loop.frames >= frame:
                raise KeyboardInterrupt
            step(loop, progress)

        with monkeypatch.context() as patch:
            patch.setattr(SyncLoop, "step", stopping)
            sackit(flags, status=130)

    return command


@pytest.mark.parametrize(
    "flags",
    [
        slow("-w 3 -repm 150"),
        slow("--tuned 0 --updates 0.3"),
        slow("-env HopperBulletEnv-v0"),
        slow("-env CartPole-v1 -w 2"),
        f"{REFINED} -w 2",
    ],
)
def test_a_broken_run_ends_exactly_like_an_unbroken_one(train, sackit, interrupt, flags):
    flags = f"{EVERYTHING} {OFTEN} -frames 400 {flags}"
    interrupt(f"{TINY} {flags} -info broken", 90)
    interrupt("--resume runs/broken", 300)
    assert "new episodes" not in sackit("--resume broken")
    assert outcome("runs/broken") == outcome(train(flags))


@linux_only
@pytest.mark.parametrize(
    "kinds", ["add-ons her", slow("plain pixels hogwild")], ids=["some", "all"]
)
def test_sigkill_at_random_moments_loses_nothing(kinds):
    printed = finish(start(f"{2 * len(kinds.split())} {kinds}", "tests/kills.py"))
    assert printed.count("all resumed") == len(kinds.split())


@pytest.mark.parametrize(("stop", "status"), [slow(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_the_very_frame_and_a_second_writer_is_refused(train, sackit, stop, status):
    flags = "-w 2 -per 1 -frames 2000 -eval_every 100"
    process = fork(f"{TINY} {flags} -info stopped --vector process", start_new_session=True)
    read_until(process, "frame  200/")
    process.send_signal(signal.SIGSTOP)
    assert "Another process is writing" in sackit("--resume stopped --vector sync", status=2)
    os.killpg(process.pid, stop)
    process.send_signal(signal.SIGCONT)
    printed = finish(process, status)
    frames = checkpoint("runs/stopped")["loop"]["frames"]
    assert 200 <= frames < 2000
    assert f"Stopped at frame {frames}. To continue: --resume runs/stopped" in printed
    sackit("--resume stopped --vector sync")
    assert outcome("runs/stopped") == outcome(train(flags))


def test_a_finished_run_extends_to_what_a_longer_one_would_be(train, sackit):
    folder = train("-frames 100 -eval_every 50")
    assert "It has finished" in sackit(f"--resume {folder}")
    sackit(f"--resume {folder} -frames 200")
    assert outcome(folder) == outcome(train("-frames 200 -eval_every 50"))


def test_the_first_command_can_be_typed_again_with_resume(train, sackit):
    folder = train("-env Pendulum-v0 -info again")
    sackit(f"{TINY} -env Pendulum-v0 -info again --resume {folder} -frames 70")
    assert [row["frame"] for row in rows(folder)] == [0, 60, 70]


def test_an_extended_run_has_the_learning_rates_of_the_longer_one(train):
    folder = train("-frames 100 -lr_c 0.001 --lr_decay 0.01")
    rates = {}

    def note(learner, updates):
        rates[updates] = learner.critic_optimizer.param_groups[0]["lr"]

    with mock.patch.object(run, "build_hooks", lambda *_: [note]):
        run.train(resume=folder, frames=400, quiet=True)
    assert rates[min(rates)] == pytest.approx(0.001 * (1 - 0.99 * 100 / 400))


def test_an_env_that_is_not_deterministic_starts_new_episodes_and_says_so(train, sackit):
    folder = train("""-env toy_envs:Unseeded-v0 -n_step 3 --env_kwargs '{"length": 25}'""")
    assert "starts new episodes" in sackit(f"--resume {folder} -frames 85")
    # Every step has its row, those of the abandoned episode too, and none spans the break.
    replay = checkpoint(folder)["loop"]["trainer"]["replay"]
    assert replay["added"] == 85
    assert replay["rows"][0][57:61, -1] == pytest.approx([0.99**k for k in (3, 2, 1, 3)])


def test_a_full_disk_keeps_the_last_good_checkpoint(train, sackit, monkeypatch):
    folder = train()
    before = (folder / "checkpoint.npz").read_bytes()

    def full(file, array, allow_pickle):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("numpy.lib.format.write_array", full)
        assert "No space left on device" in sackit(f"--resume {folder} -frames 90", status=1)
    assert (folder / "checkpoint.npz").read_bytes() == before
    assert not list(folder.glob("*.partial"))
    sackit(f"--resume {folder}")
    assert [row["frame"] for row in rows(folder)] == [0, 60, 90]
