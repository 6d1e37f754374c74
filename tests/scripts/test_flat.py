"""The flat script is the obvious version of SAC and its add-ons. The real update is held to it."""

import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import EVERYTHING, ROOT

import run
from scripts import eject
from scripts.flat import all_add_ons

NAMES = ("per", "ere", "munchausen", "d2rl", "distributional", "n_step")
CHOICES = list(itertools.product(*[(0, 1)] * 5, (1, 3)))
# The ring wraps, episodes end, and ERE's window shrinks below the transitions stored.
SMALL = {"layer_size": 8, "batch_size": 7, "learning_starts": 20, "replay_memory": 30, "frames": 50}
SMALL |= {"ere_min": 5, "ere_cycle": 9, "quantiles": 5, "lr_a": 3e-3, "lr_c": 3e-3, "seed": 1}


class Silent:
    def add_scalar(self, *arguments):
        pass


def assert_same_learner(flat, flags):
    settings = flat["Settings"]
    own = {name: flags[name] for name in flags if name in settings.__dataclass_fields__}
    agent = flat["train"](settings(**own), Silent())
    folder = run.train(**flags, tuned=0, threads=1, eval_runs=0)
    learner = run.load_critics(folder).diagnosis.learner
    for ours, theirs in [
        (agent.actor, learner.actor),
        (agent.critics, learner.critic),
        (agent.target_critics, learner.target_critic),
    ]:
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=2e-5, rtol=0)
    assert agent.log_alpha.item() == pytest.approx(learner.temperature.log_value.item(), abs=1e-6)


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: "".join(map(str, choice)))
def test_the_update_is_that_of_the_flat_script_whole_and_ejected(script, choice):
    """Each variant is tried whole on one kind of action, and ejected on the other."""
    envs = ["toy_envs:Reach-v0", "CartPole-v1"]
    envs = envs if sum(choice[:5]) % 2 else envs[::-1]
    flags = SMALL | dict(zip(NAMES, choice, strict=True))
    assert_same_learner(vars(all_add_ons), flags | {"env": envs[0]})
    switches = " ".join(f"--{name} {value}" for name, value in zip(NAMES, choice, strict=True))
    script(eject, f"out.py -env {envs[1]} {switches}")
    assert_same_learner(runpy.run_path("out.py"), flags | {"env": envs[1]})
    check = [sys.executable, "-m", "ruff", "check", "--config", ROOT / "pyproject.toml", "out.py"]
    subprocess.run(check, check=True)


@pytest.mark.parametrize(
    ("name", "flags"), [("sac", ""), ("sac_per", "-per 1"), ("sac_ere_per", "-per 1 -ere 1")]
)
def test_the_scripts_in_the_repository_are_current(script, name, flags):
    script(eject, f"out.py -env Pendulum-v1 {flags}")
    stored = ROOT / f"scripts/flat/{name}.py"
    assert stored.read_text() == Path("out.py").read_text(), "Delete it, and eject it again."


def test_a_script_is_short_and_names_no_add_on_that_it_lacks(script, monkeypatch):
    monkeypatch.setitem(sys.modules, "ruff", None)
    script(eject, "plain.py")
    script(eject, f"full.py {EVERYTHING}")
    plain, full = (Path(name).read_text() for name in ("plain.py", "full.py"))
    assert len(plain.splitlines()) <= 300
    assert len(full.splitlines()) <= 550
    for word in ("priorit", "ERE", "unchausen", "D2RL", "quantile", "n_step"):
        assert word in full
        assert word not in plain
    assert "pip install ruff" in script(eject, "other.py --normalize", status=2)
