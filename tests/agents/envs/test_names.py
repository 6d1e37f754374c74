import sys

import pytest

from agents.envs.names import resolve


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Pendulum-v0", "Pendulum-v1"),
        ("Pendulum", "Pendulum-v1"),
        ("LunarLanderContinuous-v2", "LunarLanderContinuous-v3"),
        ("HalfCheetah-v2", "HalfCheetah-v5"),
        ("HalfCheetah-v4", "HalfCheetah-v4"),
        ("HalfCheetahPyBulletEnv-v0", "HalfCheetahBulletEnv-v0"),
    ],
)
def test_old_ids_map_to_todays(old, new):
    assert resolve(old) == new


def test_a_users_module_is_found_in_the_working_directory_by_workers_too(
    train, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "my_lab.py").write_text(
        "import gymnasium, toy_envs\ngymnasium.register('Lab-v0', toy_envs.Reach)\n"
    )
    assert train("-env my_lab:Lab-v0 --vector process").name == "Lab-v0_sac_seed0"
