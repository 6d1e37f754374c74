"""Bad input ends with status 2 and a message, and leaves nothing behind."""

import os
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from support import TINY, between

REFUSALS = {
    "-frames -5": "-frames must be a whole number from 0",
    "-bs 2.5": "-bs must be a whole number from 1",
    "-layer_size 1,024": "as in 400,300",
    "-layer_size 4,,3": "as in 400,300",
    "--parts /far/away.py": "There is no file /far/away.py",
    "-w 0": "-w must be a whole number from 1",
    "-g 1.5": "-g must be a number from 0 up to 1, not '1.5'",
    "-g 0,99": "written with a decimal point",
    "-t 0": "-t must be a number above 0 up to 1",
    "-lr_a nan": "-lr_a must be a number above 0",
    "-a -1": "-a must be a number from 0",
    "--updates inf": "--updates must be a number above 0",
    "-per 2": "-per must be 0, 1, true or false",
    "--vector fork": "must be auto or sync or process",
    "--threads 0": "must be auto or a whole number",
    "--device tpu": "must be cpu, cuda",
    "--device cuda:63": "is not available",
    "--env_kwargs {g:1}": "a JSON object, with double quotes",
    """--env_kwargs '{"colour": 1}'""": "Check --env_kwargs",
    "-frmaes 5": "no flag '-frmaes'. Did you mean --frames?",
    "-alph 5": "Did you mean --alpha?",
    "-seed": "-seed takes one value, and got none",
    "-info my run": "Quote a value with spaces",
    "-a 0.2 --target_entropy -1": "--alpha and --target_entropy conflict",
    "-info ../outside": "a name inside the runs folder",
    "-info /outside": "a name inside the runs folder",
    r"-info 'a\..\..\b'": "a name inside the runs folder",
    "-info .": "a name inside the runs folder",
    "-env Pendulom-v1": "Nearest: Pendulum-v1",
    "-env Pendulum-v7": "Nearest: Pendulum-v1",
    "-env halfcheetahbulletenv": "Nearest: HalfCheetahBulletEnv-v0",
    "-env no_such_module:Id-v0": "Cannot import the env module 'no_such_module'",
    "-env Alien-ram-v0": "-env ALE/Alien-v5 --env_kwargs obs_type=ram",
    "-frames 10.000": "may or may not mark thousands",
    "--hogwild 1024": "Lower --hogwild",
    "-w 4096 --vector process --scale_batch 0 -repm 9000": "Lower -w",
    "-w 600": "two steps of all 600 envs",
    between(actions="unbounded"): "--action_bound 1",
    between(actions="absurd"): "has unbounded actions",
    between(actions="text"): "which is not supported",
    between(observations="vast"): "The limit is 67,108,864",
    between(observations="text"): "observes a Text space, which is not supported",
    "-repm 1e12": "A replay of 1000000000000 rows needs 60,000.0 GB",
    "-bs 1e7 -w 4096 -repm 9000": "Lower -layer_size, -bs or -w",
    "--config missing.json": "Cannot read missing.json",
    "--resume nowhere": "nowhere is not a run",
    "--hogwild 2 --actors 2": "--hogwild and --actors conflict",
    "--hogwild 2 --threads 2": "whose workers have one thread each",
    "--hogwild 2 --vector process": "--vector process conflicts with --hogwild",
    "--hogwild 2 -ep 5": "--episodes and --hogwild conflict",
    "--cvar 0.5": "--cvar has no effect without --distributional",
    "-dist --truncate 16": "--truncate would drop all 16 quantiles",
    "-a 0.2 --initial_alpha 0.1": "--alpha and --initial_alpha conflict",
    "--actors many": "must be auto or a whole number",
    "--ray_address auto": "--ray_address has no effect without --actors",
    "--remote localhost": "must be HOST:PORT",
    "--video out.gif": "--video has no effect without --saved_model",
    "--saved_model x --video out.avi": "a file name that ends in .gif or .mp4",
    "--saved_model x --export out": "a file name that ends in .onnx",
    "--saved_model nowhere": "There is no policy at nowhere",
}


@pytest.mark.parametrize("flags", REFUSALS)
def test_bad_flags(sackit, flags):
    assert REFUSALS[flags] in sackit(f"{TINY} {flags}", status=2)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '{"batchsize": 3}',
            "In flags.json: There is no flag 'batchsize'. Did you mean --batch_size?",
        ),
        ('{"gamma": 7}', "In flags.json: gamma must be a number from 0 up to 1"),
        ('{"frames": null}', "frames must be a whole number"),
        ('{\n"per": 1\n"ere": 1}', "line 3, column 1"),
        ("[1]", "must hold one object"),
        ("", "is not JSON"),
        ('{"frames": 10.000}', "may or may not mark thousands"),
        ('{"per": 1, "per": 0}', "is there twice"),
        ('{"bs": 1, "batch_size": 2}', "is there twice"),
        ('{"format_version": 99}', "newer than this sackit's (6). Upgrade sackit."),
    ],
)
def test_bad_config_files(sackit, text, message):
    Path("flags.json").write_text(text)
    assert message in sackit("--config flags.json", status=2)
    assert os.listdir() == ["flags.json"]


def test_a_runs_folder_that_cannot_be_used(sackit, tmp_path):
    Path("file").touch()
    assert "Choose another --runs_dir" in sackit(f"{TINY} --runs_dir file", status=2)
    Path("runs").mkdir()
    Path("runs/link").symlink_to(tmp_path)
    assert "leaves runs through a link" in sackit(f"{TINY} -info link/escape", status=2)


@pytest.mark.parametrize(
    ("flags", "module", "command"),
    [
        ("-env AlienNoFrameskip-v4", "ale_py", 'pip install "gymnasium[atari]"'),
        ("-env LunarLanderContinuous-v2", "gymnasium.envs.box2d", 'pip install "gymnasium[box2d]"'),
        ("-env HalfCheetah-v2", "gymnasium.envs.mujoco", 'pip install "gymnasium[mujoco]"'),
        ("-env AntBulletEnv-v0", "pybullet", "pip install pybullet-envs-gymnasium"),
        ("--actors 2", "ray", "pip install ray"),
        ("--render_evals", "pygame", 'pip install "gymnasium[classic-control]"'),
    ],
)
def test_a_missing_extra_gets_its_install_command(sackit, monkeypatch, flags, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    assert command in sackit(flags, status=2)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def flip_a_weight(path):
    data = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        largest = max(
            archive.infolist(),
            key=lambda info: info.file_size * ("data/" in info.filename or ".npy" in info.filename),
        )
        data[data.index(archive.read(largest)) + largest.file_size - 2] ^= 1
    path.write_bytes(data)


def rewrite(path, **changes):
    torch.save(torch.load(path) | changes, path)


DAMAGE = {
    "empty": (lambda path: path.write_bytes(b""), "is damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:2000]), "is damaged"),
    "one bit": (flip_a_weight, "is damaged"),
    "text": (lambda path: path.write_text("hello"), "is damaged"),
    "pickled object": (lambda path: torch.save(Trap(), path), "is damaged"),
}
POLICY_DAMAGE = DAMAGE | {
    "foreign": (lambda path: torch.save({"conv.weight": torch.ones(2)}, path), "another program"),
    "newer": (lambda path: rewrite(path, format_version=99), "Upgrade sackit"),
    "no weights": (lambda path: rewrite(path, weights={}), "do not fit the network"),
    "NaN": (lambda path: rewrite(path, weights={"w": torch.tensor(torch.nan)}), "not finite"),
}


@pytest.mark.parametrize("kind", POLICY_DAMAGE)
def test_bad_policy_files(train, sackit, kind):
    folder, (damage, message) = train(), POLICY_DAMAGE[kind]
    damage(folder / "policy.pt")
    assert message in sackit(f"--saved_model {folder}", status=2)
    assert not Path("sprung").exists()


def test_a_policy_for_another_env_or_network(train, sackit):
    folder = train()
    assert "trained on toy_envs:Reach-v0 (5 observations, 3 continuous actions)" in sackit(
        f"--saved_model {folder} -env toy_envs:Pick-v0", status=2
    )
    assert "trained with --d2rl 0" in sackit(f"--saved_model {folder} -d2rl", status=2)
    assert "conflict" in sackit(f"--saved_model {folder} --resume {folder}", status=2)


def newer_checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("state.json", '{"format": "sackit-checkpoint", "format_version": 99}')


CHECKPOINT_DAMAGE = DAMAGE | {
    "newer": (newer_checkpoint, "Upgrade sackit"),
    "missing": (Path.unlink, "is missing"),
}


def refused_untouched(sackit, folder, flags):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    printed = sackit(f"--resume {folder} {flags}", status=2)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    return printed


@pytest.mark.parametrize("kind", CHECKPOINT_DAMAGE)
def test_bad_checkpoints(train, sackit, kind):
    folder, (damage, message) = train(), CHECKPOINT_DAMAGE[kind]
    damage(folder / "checkpoint.npz")
    assert message in refused_untouched(sackit, folder, "-frames 99")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-per 1", "--per cannot change on resuming: it was 0, not 1"),
        ("-w 2", "--worker cannot change"),
        ("-env toy_envs:Unseeded-v0", "--env cannot change"),
        ("-frames 30", "is at frame 60, past -frames 30"),
    ],
)
def test_changes_that_cannot_apply_to_a_resumed_run(train, sackit, flags, message):
    assert message in refused_untouched(sackit, train(), flags)


def test_an_edited_config_does_not_slip_past(train, sackit):
    config = train() / "config.json"
    config.write_text(config.read_text().replace('"gamma": 0.99', '"gamma": 0.5'))
    assert "--gamma cannot change" in refused_untouched(sackit, config.parent, "")
