import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import weights

from agents.config.files import read_config
from agents.config.flags import FLAGS
from agents.config.settings import Settings
from agents.errors import UserError

TYPED = '{\n  "info": "größe, // }",\n  "per": 1,\n  "frames": 1e5,\n  "lr_a": 0.001\n}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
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
    assert read_config(tmp_path / "flags.json") == {"per": True}
