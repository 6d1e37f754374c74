import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from agents.config.flags import SPELLINGS, help_text, parse_command_line, shown
from agents.config.settings import FLAGS, Settings
from agents.errors import UserError


def parse(line):
    return parse_command_line(shlex.split(line))


def test_the_originals_flags_have_the_originals_defaults():
    line = (
        "-env Pendulum-v0 -per 0 -ere 0 -munchausen 0 -d2rl 0 -dist 0 -n_step 1 -w 1 "
        "-frames 100000 -eval_every 5000 --render_evals 0 -eval_runs 1 -seed 0 -lr_a 3e-4 "
        "-lr_c 3e-4 -a None -layer_size 256 -repm 1e6 -bs 256 -t 0.005 -g 0.99 --saved_model None"
    )
    assert Settings(**parse(line)) == Settings()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-per", {"per": True}),
        ("--per -ere false", {"per": True, "ere": False}),
        ("-per=TRUE", {"per": True}),
        ("-frames 1e6 --frames 100_000", {"frames": 100_000}),
        ("--w 2 -worker 3", {"worker": 3}),
        ("--learning-starts 5", {"learning_starts": 5}),
        ("--target_entropy -1e-3", {"target_entropy": -0.001}),
        ("""--env_kwargs '{"a": "b=c"}'""", {"env_kwargs": {"a": "b=c"}}),
        ("-info 'my run'", {"info": "my run"}),
    ],
)
def test_ways_to_write_flags(line, expected):
    assert parse(line) == expected


@given(st.integers(0, 10**12), st.floats(1e-12, 1e3), st.sampled_from(["-", "--"]))
def test_numbers_arrive_exactly(count, rate, dashes):
    for text in (str(count), f"{count:_}", f"{count:.15e}"):
        assert parse(f"{dashes}frames {text} {dashes}lr_a={rate!r}") == {
            "frames": count,
            "lr_a": rate,
        }


@given(
    st.lists(st.sampled_from([f"-{name}" for name in SPELLINGS]) | st.text(max_size=6), max_size=4)
)
def test_any_words_give_a_clear_error_or_flags_that_read_back(words):
    given = {}
    with suppress(UserError):
        given = parse_command_line(words)
    assert (
        parse_command_line([f"--{name}={shown(value)}" for name, value in given.items()]) == given
    )


def test_help_shows_each_flag_with_its_true_default():
    text = re.sub(r"\s+", " ", help_text())
    for name, default in Settings().flags().items():
        if FLAGS[name].hidden:
            continue
        stated = re.search(rf"--{name} [^-].*?\(default: (\S*?)\)? ", text + " ")[1]
        assert default is None or parse_command_line([f"--{name}", stated]) == {name: default}


@pytest.mark.parametrize(("words", "status"), [(["-h"], 0), (["-frames", "many"], 2)])
def test_help_and_bad_flags_are_answered_without_loading_torch(words, status):
    command = [sys.executable, "-X", "importtime", ROOT / "run.py", *words]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status
    assert not re.search(r"\| +(torch|numpy)$", result.stderr, re.MULTILINE)
