"""An env that fails or hangs costs no learning, and leaves no process behind."""

import signal
import time
from pathlib import Path

import pytest
from support import (
    alive,
    checkpoint,
    eventually,
    finish,
    fork,
    linux_only,
    read_until,
    simulator,
    slow,
    weights,
)

pytestmark = linux_only
LONG = "-frames 400 -info it"


def engines_are_gone(events):
    engines = [int(event.split()[1]) for event in events() if event.startswith("engine")]
    return engines and eventually(lambda: not any(map(alive, engines)), 3)


@pytest.mark.parametrize(
    ("fault", "flags", "told"),
    [
        ("invert", "--vector sync", "raised LinAlgError"),
        ("invert", "--vector process", "raised LinAlgError"),
        ("retry", "--vector sync --env_timeout 1", "step of training env 0 did not return in 1 s"),
        ("sleep", "--vector process --env_timeout 1", "(--env_timeout)"),
        slow("stick", "--vector process --env_timeout 1", "(--env_timeout)"),
    ],
)
def test_the_run_is_saved_at_the_failing_step_and_goes_on(
    sackit, train, events, fault, flags, told
):
    printed = sackit(f"{simulator('WithEngine', fault=fault)} {LONG} {flags}", status=1)
    assert told in printed
    assert f"in {fault}\n" in printed
    assert "agents" not in printed
    assert "The checkpoint of frame 149 is kept" in printed
    assert engines_are_gone(events)
    Path("mended").touch()
    sackit("--resume runs/it")
    assert weights("runs/it") == weights(train(f"{simulator('Cart')} -frames 400"))


def test_a_step_that_fails_again_is_left_behind(sackit, monkeypatch):
    import simulators

    def step(self, action, original=simulators.Cart.step):
        fatal.append(action.tobytes())
        if len(fatal) >= 30 and fatal[29] == fatal[-1]:
            raise OverflowError
        return original(self, action)

    fatal = []
    monkeypatch.setattr(simulators.Cart, "step", step)
    assert "at frame 29" in sackit(f"{simulator('Cart')} -eval_runs 0 -info it", status=1)
    assert "at frame 29" in sackit("--resume runs/it", status=1)
    assert "starts new episodes" in sackit("--resume runs/it")


@pytest.mark.parametrize(
    ("fault", "flags"),
    [slow("sleep", "--vector sync"), ("stick", "--vector sync"), slow("sleep", "--vector process"),
     slow("sleep", "--hogwild 1")],
)  # fmt: skip
def test_one_sigterm_ends_a_hung_run_with_a_checkpoint(events, fault, flags):
    process = fork(f"{simulator('WithEngine', fault=fault)} {LONG} {flags}")
    read_until(process, "going wrong")
    process.send_signal(signal.SIGTERM)
    printed = finish(process, 143)
    assert "training env 0" in printed
    assert f"in {fault}\n" in printed
    assert checkpoint("runs/it")["ledger"]["saved"] == 149
    assert engines_are_gone(events)


def test_a_second_sigterm_in_a_hung_env_still_saves(events):
    process = fork(f"{simulator('WithEngine', fault='sleep')} {LONG} --vector sync")
    read_until(process, "going wrong")
    process.send_signal(signal.SIGTERM)
    time.sleep(1.5)
    process.send_signal(signal.SIGTERM)
    finish(process, 143)
    assert checkpoint("runs/it")["ledger"]["saved"] == 149


def test_hogwild_saves_every_worker_when_an_env_fails(sackit, events):
    printed = sackit(f"{simulator('WithEngine', fault='invert')} {LONG} --hogwild 2", status=1)
    assert "in invert\n" in printed
    assert max(checkpoint("runs/it")["loop"]["frames"]) == 149
    assert engines_are_gone(events)


@pytest.mark.parametrize("vector", ["sync", "process"])
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_simulator_can_be_ended(sackit, events, vector):
    assert "warning" not in sackit(f"{simulator('Forking')} --vector {vector} --env_timeout 5")
    assert events().count("close") == 2


def test_a_slow_close_is_waited_for(sackit, events):
    sackit(f"{simulator('WithEngine', closing=2.5)} -eval_runs 0 --vector process")
    assert events().count("close") == 1


def test_a_close_that_hangs_is_cut_short(sackit, events):
    printed = sackit(f"{simulator('WithEngine', closing=99)} -eval_runs 0 --env_timeout 1")
    assert "close did not return in 1 s" in printed
    assert engines_are_gone(events)
