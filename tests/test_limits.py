import resource

import pytest
from support import TINY, finish, linux_only, start

from agents.config import capacity as limits
from scripts import sweep


def test_the_tightest_control_group_above_the_process_counts(monkeypatch, tmp_path):
    for name, text in {
        "self": "0::/job/step\n",
        "job/memory.max": "3000000",
        "job/cpu.max": "150000 100000",
        "job/step/memory.max": "max",
        "job/step/cpu.max": "max 100000",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "self")
    assert (limits.usable_memory(), limits.usable_cores()) == (3e6, 1)


@linux_only
@pytest.mark.parametrize(
    ("kind", "limit", "flags", "message"),
    [
        (resource.RLIMIT_AS, 2**28, "-repm 5e7", "Lower -repm"),  # too little to load torch in
        (resource.RLIMIT_NOFILE, 40, "-w 20 --vector process", "ulimit -n"),
    ],
)
def test_a_shells_limits_are_respected_before_torch_is_loaded(kind, limit, flags, message):
    process = start(f"{TINY} {flags}", preexec_fn=lambda: resource.setrlimit(kind, (limit, limit)))
    assert message in finish(process, 2)


def test_a_sweep_past_its_limit_is_refused(script):
    many = " ".join(map(str, range(1, 60)))
    assert "limit is 10,000" in script(sweep, f"-seed {many} -bs {many} -n_step {many}", status=2)
