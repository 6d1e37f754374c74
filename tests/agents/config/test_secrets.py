import json
import shlex
import threading
import zipfile
from pathlib import Path

import pytest
from small import config_of, train

import run
from agents.collect.server import EnvServer
from agents.config.secrets import HIDDEN, without_secrets
from agents.errors import UserError
from scripts import eject, sweep
from scripts.sweeping import grid

PASSWORD = "hunter2"
LOCKED = "small:Locked-v0"
WALK = "small:Walk-v0"
PLACES = {
    "flat": (LOCKED, {"env_kwargs": {"api_key": PASSWORD}}),
    "nested": (LOCKED, {"env_kwargs": {"db": {"user": "me", "password": PASSWORD}}}),
    "in a list": (LOCKED, {"env_kwargs": {"hosts": [{"name": "a", "token": PASSWORD}]}}),
    "in a tuple": (LOCKED, {"env_kwargs": {"token": ("me", PASSWORD)}}),
    "in a URL": (LOCKED, {"env_kwargs": {"url": f"db://me:{PASSWORD}@plant.invalid/a"}}),
    "of a wrapper": (WALK, {"wrappers": [{"small:Unlocking": {"token": PASSWORD}}]}),
    "of an auth wrapper": (WALK, {"wrappers": [{"small:BasicAuth": {"token": PASSWORD}}]}),
    "of parts": (WALK, {"parts": "own_parts.shrinking", "parts_kwargs": {"token": PASSWORD}}),
}


def leaks():
    """The files here whose name or content, unpacked, has the password."""
    found = []
    for path in Path().rglob("*"):
        content = str(path).encode()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                content += b"".join(map(archive.read, archive.namelist()))
        elif path.is_file() and not path.name.startswith("source."):  # the env's own code has it
            content += path.read_bytes()
        if PASSWORD.encode() in content:
            found.append(path)
    return found


@pytest.mark.parametrize(
    "key",
    [
        "token",
        "HF_TOKEN",
        "HFToken",
        "apiKey",
        "APIKey",
        "x-api-key",
        "DBPassword",
        "Authorization",
    ],
)
def test_a_secret_is_known_by_its_key_in_any_spelling(key):
    assert without_secrets({key: PASSWORD}) == {key: HIDDEN}


def test_arguments_that_only_sound_like_secrets_are_stored():
    kwargs = {
        "max_tokens": 5,
        "pad_token": 0,
        "stop_token": [1, 2],
        "secret_number": 7,
        "key": "left",
        "use_auth": True,
        "password": None,
        "url": "db://plant.invalid:80/a@b",
    }
    assert without_secrets(kwargs) == kwargs


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_reaches_no_file_and_is_asked_for_again(place, capsys):
    env, secret = PLACES[place]
    folder = train(env, **secret)
    uses = [
        lambda **flags: run.evaluate(folder, **flags),
        lambda **flags: run.train(resume=folder, frames=35, **flags),
        lambda **flags: train(init_from=folder, **flags),
        lambda **flags: run.train(config=folder, **flags),
    ]
    for use in uses:
        with pytest.raises(UserError, match="holds a secret, which was not stored"):
            use()
        use(**secret)
    for name in ("policy.onnx", "policy.c"):
        assert run.evaluate(folder, export=name, **secret) == [6]
    assert not leaks()
    assert PASSWORD not in "".join(capsys.readouterr())


@pytest.mark.parametrize("place", ["flat", "nested", "in a list", "in a tuple", "in a URL"])
def test_the_request_for_a_secret_shows_flags_that_work(place, sackit):
    env, secret = PLACES[place]
    folder = train(env, **secret)
    advice = sackit(f"--saved_model {folder}", status=2).split("Give ")[1].split(" again")[0]
    assert "return 6.00" in sackit(f"--saved_model {folder} {advice.replace('...', PASSWORD)}")


def test_a_policy_loads_and_exports_without_its_envs_secret():
    folder = train(LOCKED, env_kwargs={"token": PASSWORD})
    assert run.load_policy(folder).act([0.0]).shape == (1,)
    assert run.evaluate(folder, export="policy.c") == []
    assert Path("policy.c").exists()


def test_a_secret_may_change_on_resuming():
    folder = train(LOCKED, env_kwargs={"token": PASSWORD, "length": 4})
    run.train(resume=folder, frames=35, env_kwargs={"token": f"new {PASSWORD}"})
    assert config_of(folder)["env_kwargs"] == {"token": HIDDEN, "length": 4}


def test_a_sweep_keeps_secrets_out_of_its_names_and_logs(script):
    kwargs = " ".join(f"token={PASSWORD},length={length}" for length in (3, 4))
    flags = f"-env {LOCKED} --env_kwargs {kwargs} -frames 4 -layer_size 8 --tuned 0 --jobs 1"
    printed = script(sweep, flags)
    assert len(list(Path("runs/sweep").glob("*.log"))) == 2
    assert "2 finished" in script(sweep, flags)
    assert not leaks()
    assert PASSWORD not in printed


def test_a_sweep_does_not_drop_runs_that_differ_only_in_a_secret():
    urls = [json.dumps({"url": f"db://me:{PASSWORD}@{host}.invalid"}) for host in "ab"]
    with pytest.raises(UserError, match="differ only in a secret") as refusal:
        grid.expand(["-env", LOCKED, "--env_kwargs", *urls])
    assert PASSWORD not in str(refusal.value)


def test_an_env_server_keeps_its_secrets_from_the_trainer(capsys):
    wrappers = PLACES["of a wrapper"][1]["wrappers"]
    with EnvServer(LOCKED, {"token": PASSWORD}, "127.0.0.1", 0, 1, wrappers) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            remote = f"127.0.0.1:{server.server_address[1]}"
            folder = train(remote=remote)
            run.train(resume=folder, frames=35)
            assert run.evaluate(folder, remote=remote) == [6]
            train(init_from=folder, remote=remote)
            with pytest.raises(UserError, match="serves") as refusal:
                train(remote=remote, env_kwargs={"length": 3})
        finally:
            server.shutdown()
    assert not leaks()
    assert PASSWORD not in str(refusal.value) + "".join(capsys.readouterr())


def test_eject_refuses_to_write_a_secret(script):
    kwargs = shlex.quote(json.dumps(PLACES["nested"][1]["env_kwargs"]))
    assert "password or token" in script(eject, f"a.py -env {LOCKED} --env_kwargs {kwargs}", 2)
    assert not Path("a.py").exists()
