import gc
import os
import shlex

import hypothesis
import pytest

# Before anything reads it: the tests keep their compiled kernels apart from the user's.
os.environ.setdefault(
    "SACKIT_CACHE", os.path.join(os.path.dirname(__file__), "..", ".pytest_cache")
)

from support import ENVIRONMENT, TINY

import run
from agents import log

gc.freeze()  # or every full collection would walk through torch
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    if not config.option.long and not config.option.markexpr:
        config.option.markexpr = "not slow"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def nothing_has_been_said():
    if log.console not in log.logger.handlers:  # a test has imported a copy of the package
        log.logger.handlers = [log.console]
    with log.afresh():
        yield


@pytest.fixture
def events(tmp_path, monkeypatch):
    """Gives what the envs of simulators.py have noted so far."""
    monkeypatch.setenv("EVENTS", str(path := tmp_path / "events"))
    monkeypatch.setitem(ENVIRONMENT, "EVENTS", str(path))
    return lambda: path.read_text().splitlines()


def output_of(main, status, capsys):
    capsys.readouterr()
    actual = main()
    printed = "".join(capsys.readouterr())
    assert actual == status, printed
    return printed


@pytest.fixture
def sackit(capsys):
    """Runs a command line in this process, checks its status, and returns what it printed."""

    def command(flags, status=0):
        if "Bullet" in flags and not status:
            pytest.importorskip("pybullet")
        return output_of(lambda: run.main(shlex.split(flags.replace(os.sep, "/"))), status, capsys)

    return command


@pytest.fixture
def script(capsys, monkeypatch):
    """The same for one of the scripts, given as a module."""

    def command(module, flags, status=0):
        monkeypatch.setattr("sys.argv", [module.__file__, *shlex.split(flags)])
        return output_of(module.main, status, capsys)

    return command


@pytest.fixture
def train(sackit, tmp_path):
    """Trains a tiny run, and returns its folder."""

    def command(flags=""):
        printed = sackit(f"{TINY} {flags}")
        return tmp_path / printed.split("Writing to ")[1].splitlines()[0]

    return command
