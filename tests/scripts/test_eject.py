import itertools
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import (
    EVERYTHING,
    NORMALISED,
    PREDICTING,
    REFINED,
    ROOT,
    TINY,
    between,
    curves,
    rows,
    simulator,
    slow,
    task_env,
)

import run
from agents.config.settings import FLAGS, Settings
from agents.errors import UserError
from scripts import eject
from scripts.ejecting.script import refuse_unread_flags

FIFTY_UPDATES = "-frames 70 --ere_min 5 --ere_cycle 9 -lr_a 3e-3 -lr_c 3e-3 -eval_runs 2"
SWITCHES = "-per {} -ere {} -munchausen {} -d2rl {} -dist {} -n_step {}"
ALL_64 = [SWITCHES.format(*choice) for choice in itertools.product(*[(0, 1)] * 5, (1, 3))]

OTHERS = [
    REFINED,
    f"-env toy_envs:Pick-v0 {REFINED}",
    NORMALISED + " -w 2",
    PREDICTING + " --normalize",
    "-lap 1 --lap_alpha 0.9 -ere 1",
    simulator("Cart") + " --wrappers simulators:Doubled --frame_stack 2 --action_repeat 3",
    simulator("Menu", mask="info") + " -frames 70",
    simulator("Menu", sizes=4, mask="observation") + " --normalize -eval_runs 0",
    simulator("Menu") + " --stop_at -1",
    task_env("Target") + " --her --her_goals 2 -n_step 2",
    task_env("Blob", beside=True) + " --frame_stack 2 --normalize -frames 30",
    "--normalize --noise_hold 5",
    "-env robot_envs:Gripper-v0 --env_kwargs mask=true -munchausen 1",
    "-env robot_envs:Payload-v0 --privileged hidden --normalize",
    "--reward_scale 1 -dist --truncate 0",
    f"-env toy_envs:Pick-v0 {EVERYTHING}",
    "-env CartPole-v1 -a 0.2",
    "-layer_size 9,6,4 --critics 3 --lr_decay 0.1",
    "-env toy_envs:Nested-v0 -w 3 --updates 0.7 --weight_decay 0.1 -eval_every 20",
    "-env HopperPyBulletEnv-v0 --learning_starts 0",
    between("bytes", "nested") + " --eval_max_steps 9",
    between("discrete", "scalar") + " --eval_max_steps 9",
]
# In one interpreter, for speed. It is isolated, so that only this folder is on its path.
RUN_ALL = """
import glob, runpy, sys, torch
torch.set_num_threads(1)
sys.path.append(".")
for name in glob.glob("variant_*.py"):
    print("script", name)
    runpy.run_path(name, run_name="__main__")
assert not {"sackit", "run", "agents", "buffers", "networks"} & sys.modules.keys()
"""


@pytest.mark.parametrize(
    ("combinations", "others"),
    [(ALL_64[::21], OTHERS[::2]), slow(ALL_64, OTHERS[1::2])],
    ids=["some", "all"],
)
def test_a_variant_passes_ruff_and_follows_run_py_without_sackit(
    script, train, combinations, others
):
    variants = [f"{FIFTY_UPDATES} {flags}" for flags in combinations + others]
    for index, flags in enumerate(variants):
        script(eject, f"variant_{index}.py {TINY} {flags} --runs_dir ejected -info {index}")
    for check in (["check"], ["format", "--check"]):
        subprocess.run(
            [sys.executable, "-m", "ruff", *check, "--config", ROOT / "pyproject.toml"], check=True
        )
    for module in ("toy_envs.py", "simulators.py", "task_envs.py", "robot_envs.py"):
        shutil.copy(ROOT / "tests" / module, ".")
    command = [sys.executable, "-I", "-c", RUN_ALL]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    for index, flags in enumerate(variants):
        folder = train(f"{flags} --tuned 0")
        [saved] = Path("ejected").glob(f"{index}_*/actor.pt")
        expected = torch.load(folder / "policy.pt")["weights"]
        actual, explain = dict(torch.load(saved)), lambda problem, f=flags: f"{f}\n{problem}"
        torch.testing.assert_close(actual, expected, atol=1e-6, rtol=0, msg=explain)
        assert list(saved.parent.glob("events.out.tfevents.*"))
        lines = printed.split(f"script variant_{index}.py")[1].split("script")[0].splitlines()
        returns = [float(line.split()[-1]) for line in lines if line.startswith("frame")]
        assert returns == pytest.approx([row["eval_return"] for row in rows(folder)], abs=0.02)


def test_a_script_holds_only_what_it_uses_with_its_comments(script):
    script(eject, "plain.py --updates 2")
    script(eject, f"full.py {EVERYTHING} --updates 2")
    plain, full = Path("plain.py").read_text(), Path("full.py").read_text()
    for part in ("class SumTree", "class NStep", "class D2RL", "class IQNCritic", "def log_prob("):
        assert part in full
        assert part not in plain
    for part in ("class MLP", "class ScalarCritic"):
        assert part in plain
        assert part not in full
    assert "load_state" not in full
    assert "# log(1 - tanh(u)^2), in a form that stays finite" in plain
    assert "torch.set_num_threads" in plain


def test_a_users_text_stays_text(script):
    name = '''a"""; import os; os.abort() # '\\n{x}'''
    script(eject, f"out.py -info {shlex.quote(name)}")
    script(eject, f"other.py --updates 2 -info {shlex.quote(name)}")
    assert all(runpy.run_path(file)["Settings"].info == name for file in ("out.py", "other.py"))


def test_a_flag_that_no_builder_reads_is_refused(monkeypatch):
    monkeypatch.setitem(FLAGS, "log_every", replace(FLAGS["log_every"], eject_ignores=False))
    with pytest.raises(UserError, match="has no --log_every"):
        refuse_unread_flags(Settings(log_every=3), "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("mine.py", "mine.py exists, and is left as it is"),
        ("missing/out.py", "Cannot write in missing"),
        ("out.txt", "ends in .py"),
        ("-per 1", "required: OUT.py"),
        ("out.py --hogwild 2", "has no --hogwild"),
        ("out.py -env Pendulom", "Nearest: Pendulum-v1"),
    ],
)
def test_refusals(script, flags, message):
    Path("mine.py").write_text("mine")
    assert message in script(eject, flags, status=2)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"mine.py": "mine"}


def test_it_does_not_depend_on_how_the_learner_spells_its_names(tmp_path):
    for name in ("agents", "buffers", "networks", "scripts"):
        shutil.copytree(ROOT / name, name)
    shutil.copy(ROOT / "run.py", ".")
    source = Path("agents/sac.py").read_text()
    for old, new in [("followers", "copied"), ("self.means", "self.k"), (" or Exp", "  or  Exp")]:
        assert old in source
        source = source.replace(old, new)
    Path("agents/sac.py").write_text(source)
    flags = ["-frames", "12", "--learning_starts", "8", "-bs", "4", "-eval_runs", "0", "-dist"]
    subprocess.run([sys.executable, "scripts/eject.py", "out.py", *flags], check=True)
    subprocess.run([sys.executable, "out.py"], check=True)
    assert "self.copied" in Path("out.py").read_text()
    assert list(tmp_path.glob("runs/*/actor.pt"))


@pytest.mark.parametrize("more", ["", "--actor_every 2"], ids=["flat", "assembled"])
def test_a_script_takes_another_env_seed_and_length(script, train, more):
    more += " -ere 1 --ere_min 2 --ere_cycle 9 --ere_eta 0.99"
    sizes = "-layer_size 16 -bs 7 --learning_starts 20 -repm 1000"
    script(eject, f"out.py {sizes} --runs_dir ejected {more}")
    shutil.copy(ROOT / "tests/toy_envs.py", ".")
    flags = ["--env", "toy_envs:Reach-v0", "--seed", "3", "--frames", "40"]
    subprocess.run([sys.executable, "out.py", *flags], check=True)
    [saved] = Path("ejected").glob("*Reach-v0_seed3_*/actor.pt")
    folder = train(f"-seed 3 -frames 40 --tuned 0 --log_every 20 {more}")
    expected = torch.load(folder / "policy.pt")["weights"]
    torch.testing.assert_close(dict(torch.load(saved)), expected, atol=1e-6, rtol=0)
    assert {"Reward", "Average100"} <= curves(saved.parent).keys() <= curves(folder).keys()
    assert len(run.evaluate(saved)) == 1
    done = subprocess.run([sys.executable, "out.py", "--env", "CartPole-v1"], capture_output=True)
    assert b"continuous actions" in done.stderr
