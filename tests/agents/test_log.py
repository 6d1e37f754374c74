import threading

import pytest
from small import train

import run
from agents import log

WALK = "small:Walk-v0"


def test_news_goes_to_standard_output_and_warnings_to_standard_error_once_each(capsys):
    for _ in range(2):
        log.say("100% done")
        log.warn("careful")
    assert capsys.readouterr() == ("100% done\n", "warning: careful\n")


def test_a_quiet_run_in_one_thread_does_not_hush_another(capsys):
    def speak():
        with log.afresh():
            log.say("from the thread")

    with log.hushed(True):
        log.say("hidden")
        thread = threading.Thread(target=speak)
        thread.start()
        thread.join()
    assert capsys.readouterr().out == "from the thread\n"


def test_nothing_is_printed_by_a_quiet_call_that_goes_well(capsys):
    folder = train(WALK, quiet=True)
    run.train(resume=folder, frames=35, quiet=True)
    train(init_from=folder, quiet=True)
    run.train(config=folder, quiet=True)
    run.evaluate(folder, quiet=True, export="policy.c", record="steps.npz")
    run.load_policy(folder)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("quiet", [False, True])
def test_each_run_warns_that_it_will_not_learn(capsys, quiet):
    for _ in range(2):
        train(WALK, learning_starts=1000, quiet=quiet)
        assert capsys.readouterr().err.count("will not learn") == 1


def test_a_quiet_run_warns_that_resuming_is_not_exact(capsys):
    folder = train("vector:CartPole-v1", worker=2, quiet=True)
    capsys.readouterr()
    run.train(resume=folder, frames=40, quiet=True)
    printed = capsys.readouterr()
    assert "new episodes" in printed.err
    assert not printed.out
