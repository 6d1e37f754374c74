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

gc.freeze()  # or every full collection would walk through torch
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


# Parts of the names of slow tests, which run only with --long, so that the rest take 10 minutes.
LONG = """
    follows_run_py_without_sackit[all sigkill_at_random_moments_loses_nothing[all
    a_lost_actor_is_restarted free_running_actors_and_ray_die a_killed_worker_is_replaced
    second_writer_is_refused[2
    that_resumes_exactly[server-19 that_resumes_exactly[trainer its_actor_plays[buffer
    its_actor_plays[an unbroken_one[-w unbroken_one[--tuned with_a_checkpoint[sleep---hogwild
    with_a_checkpoint[sleep---vector logs_and_the_report[--hogwild own_flags_and_defaults[SAC_
    actor_and_send_images different_weights[all an_ascii_locale needs_neither_the_env
    and_goes_on[hogwild replacements_are_bounded fill_one_cache_at_the_same_moment
    unbroken_one[-env and_goes_on[stick test_it_learns[Nested test_it_learns[options2
    sweep_leaves_no_process_and_resumes_exactly nothing_accumulates too_many_actors_get
    soon_after_its_warm_up
""".split()  # noqa: SIM905


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("long"):
        long = [item for item in items if any(p in item.name for p in LONG)]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if item not in long]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
        return output_of(lambda: run.main(shlex.split(flags)), status, capsys)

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
