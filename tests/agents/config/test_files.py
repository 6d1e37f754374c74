import json
from contextlib import suppress

import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import weights

import run
from agents import api
from agents.config.files import read_config
from agents.config.flags import FLAGS
from agents.config.settings import Settings
from agents.errors import UserError
from agents.records.policy_file import load_weights, read_policy

TYPED = '{\n  "info": "größe, // }",\n  "per": 1,\n  "frames": 1e5,\n  "lr_a": 0.001\n}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    [
        TYPED,
        TYPED.replace("\n", "\r\n"),
        TYPED.replace("1e5", '"100000"').replace(": 1,", ': "true",').replace("0.001", '" 1e-3"'),
        TYPED.replace('"per"', '"--per"').replace("0.001", "0.001,  // faster"),
    ],
)
def test_it_reads_a_file_however_an_editor_saved_it(tmp_path, text, encoding):
    path = tmp_path / "flags.json"
    path.write_bytes(text.encode(encoding))
    assert read_config(path) == {
        "info": "größe, // }",
        "per": True,
        "frames": 100_000,
        "lr_a": 0.001,
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "# mine\nPER: yes\nframes: 1e5\nlayer_size: [4, 3]\nenv_kwargs: {g: 1.5}\n"),
        (
            "a.toml",
            "\ufeffper = true\r\nframes = 100_000\nlayer_size = [4, 3]\n[env_kwargs]\ng = 1.5",
        ),
    ],
)
def test_yaml_and_toml(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    expected = {"per": True, "frames": 100_000, "layer_size": [4, 3], "env_kwargs": {"g": 1.5}}
    assert read_config(tmp_path / name) == expected


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(20))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", TYPED.encode("cp1252"), "Save it as UTF-8"),
        ("a.json", b"/* " * 60_000, "is not JSON"),
        ("a.json", b'"\\' * 90_000, "is not JSON"),
        ("a.json", b"[" * 90_000, "nested over 100 deep"),
        ("a.json", b" " * (2**24 + 1), "over the limit of 16,384 KB"),
        ("a.yaml", LAUGHS.encode(), "over 2,000,000 values"),
        ("a.yaml", b"env_kwargs: &a {b: *a}", "nested over 100 deep"),
        ("a.yaml", b"env: !!python/object/apply:os.mkdir [sprung]", "not a YAML file"),
        ("a.yaml", b"per: 1\nper: 0", "duplicate key"),
        ("a.toml", b"a." * 30_000 + b"a = 1", "nested over 100 deep"),
    ],
    ids=range(10),
)
def test_a_file_past_a_limit_or_of_unknown_meaning_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_config(tmp_path / name)


def test_a_forks_file_trains_and_its_later_actor_acts_unscaled(sackit, tmp_path):
    flags = {
        "env": "Pendulum-v0", "info": "fork", "seed": 4, "n_updates": 2, "lr_a": 0.0003,
        "lr_c": 0.0003, "replay_memory": 5000, "batch_size": 8, "saved_model": None,
        "layer_size": 8, "frames": 1010, "icm": 1,
    }  # fmt: skip
    (tmp_path / "fork.json").write_text(json.dumps(flags))
    printed = sackit("--config fork.json")
    assert "'icm'" in printed
    assert "2 updates per frame" in printed
    sizes = {"fc1": (3, 8), "fc2": (8, 8), "mu": (8, 1), "log_std_linear": (8, 1)}
    old = torch.nn.ModuleDict({name: torch.nn.Linear(*size) for name, size in sizes.items()})
    torch.save(old.state_dict(), "fork.pth")
    mean = old["mu"](old["fc2"](old["fc1"](torch.ones(3)).relu()).relu()).tanh().item()
    assert run.load_policy("fork.pth").act([1, 1, 1]) == pytest.approx([mean], abs=1e-6)
    unscaled = run.evaluate("fork.pth")
    (tmp_path / "fork.json").write_text(json.dumps({"env": "Pendulum-v0", "gamma": "unknown"}))
    assert run.load_policy("fork.pth").act([1, 1, 1]) == pytest.approx([2 * mean], abs=1e-6)
    assert run.evaluate("fork.pth") != unscaled

    ant = api.Task.of("Ant-v5", spaces.Box(-1, 1, (105,)), spaces.Box(-1, 1, (8,)))
    with pytest.raises(UserError, match=r"v5 differ.*-env Ant-v4"):
        load_weights(run.build_actor(Settings(), ant), read_policy("fork.pth"), ant)


def test_it_reads_the_originals_file(tmp_path):
    original = {
        "env": "Pendulum-v0", "per": 0, "munchausen": 0, "distributional": 1, "ere": 0, "n_step": 1,
        "info": "old", "d2rl": 0, "frames": 100000, "eval_every": 5000, "eval_runs": 1, "seed": 0,
        "lr_a": 0.0003, "lr_c": 0.0003, "alpha": None, "layer_size": 256, "replay_memory": 1000000,
        "batch_size": 256, "tau": 0.005, "gamma": 0.99, "saved_model": None, "worker": 1,
        "render_evals": 0,
    }  # fmt: skip
    (tmp_path / "old.json").write_text(json.dumps(original))
    assert Settings(**read_config(tmp_path / "old.json")) == Settings(
        distributional=True, info="old"
    )


def test_a_runs_config_repeats_the_run_and_the_command_line_wins(train, sackit):
    first = train("-per 1 -seed 4")
    assert "Importing the module toy_envs" in sackit(f"--config {first}/config.json")
    assert weights(f"{first}_2") == weights(first)
    assert "runs/Reach-v0_sac_per_seed5\n" in sackit(f"-seed 5 --config {first}")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@given(content=st.dictionaries(st.sampled_from(list(FLAGS)), json_values, max_size=2) | st.binary())
def test_any_file_gives_a_clear_error_or_flags_that_read_back(tmp_path_factory, content):
    path, flags = tmp_path_factory.getbasetemp() / "any.json", {}
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with suppress(UserError):
        flags = read_config(path)
    path.write_text(json.dumps(flags))
    assert json.dumps(read_config(path)) == json.dumps(flags)


@pytest.mark.parametrize("version", ["1", "1.0", '"1"'])
def test_the_format_version_is_read_like_any_number(tmp_path, version):
    (tmp_path / "flags.json").write_text(f'{{"format_version": {version}, "per": 1}}')
    assert read_config(tmp_path / "flags.json") == {"per": True, "masks": False, "encoder": "none"}
