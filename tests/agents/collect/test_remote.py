import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest
from support import (
    ENVIRONMENT,
    EVERYTHING,
    ROOT,
    TINY,
    checkpoint,
    finish,
    fork,
    read_until,
    rows,
    simulator,
    slow,
    start,
    weights,
)

from agents.collect.group import Start
from agents.collect.remote import RemoteGroup
from agents.collect.server import EnvServer
from agents.envs.recipe import Recipe
from agents.errors import ContactLost, UserError
from scripts import env_server
from scripts.benchmarks.scaling import DelayProxy

NO_ENV = TINY.removeprefix("-env toy_envs:Reach-v0")


@pytest.fixture
def serve():
    """Starts a server, and returns its process and its port."""

    def command(flags="-env toy_envs:Reach-v0", **variables):
        process = start(f"{flags} --port 0", "scripts/env_server.py", env=ENVIRONMENT | variables)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process, int(read_until(process, "Serving").rpartition(":")[2])

    with ExitStack() as stack:
        yield command


def outcome(folder):
    return weights(folder), rows(folder)


def test_servers_and_latency_change_no_weight(serve, train):
    flags, ports = f"{EVERYTHING} -w 5 -frames 200", [serve()[1], serve()[1]]
    expected = outcome(train(flags))
    assert outcome(train(f"{flags} --remote 127.0.0.1:{ports[0]},localhost:{ports[1]}")) == expected
    with closing(DelayProxy(ports[0], 0.005)) as proxy:
        assert outcome(train(f"{flags} --remote 127.0.0.1:{proxy.port}")) == expected


@pytest.mark.slow
def test_the_trainer_needs_neither_the_env_nor_its_name(serve, train):
    address = f"127.0.0.1:{serve('-env toy_envs:Nested-v0')[1]}"
    finish(start(f"{NO_ENV} --remote {address} -info far", env=os.environ))
    finish(start("--resume far -frames 90", env=os.environ))
    assert weights("runs/far") == weights(train("-env toy_envs:Nested-v0 -frames 90"))


def test_a_server_shapes_its_envs_and_keeps_those_of_one_world_apart(serve, train, sackit):
    port = serve("-env simulators:Singleton-v0 --wrappers simulators:Doubled")[1]
    flags, remote = "-w 2 --frame_stack 2 --action_repeat 3", f"--remote 127.0.0.1:{port}"
    sackit(f"{NO_ENV} {flags} {remote} -info far")
    local = train(f"{simulator('Cart')} {flags} --wrappers simulators:Doubled")
    assert outcome("runs/far") == outcome(local)
    assert "imports none" in sackit(f"{NO_ENV} {remote} --wrappers mine:Other", status=2)


def test_the_server_needs_only_gymnasium_and_numpy():
    command = [sys.executable, "-X", "importtime", ROOT / "scripts/env_server.py", "-h"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "gymnasium" in loaded
    assert not loaded & {"torch", "tensorboard", "tqdm", "filelock", "threadpoolctl", "psutil"}


@pytest.mark.parametrize(
    ("whom", "sign", "status", "message"),
    [
        ("server", signal.SIGKILL, 1, "was lost"),
        slow("server", signal.SIGSTOP, 1, "was silent for 1 s"),
        slow("trainer", signal.SIGINT, 130, "Stopped at frame"),
    ],
)
def test_an_ending_leaves_a_checkpoint_that_resumes_exactly(
    serve, train, sackit, whom, sign, status, message
):
    (server, port), flags = serve(), "-w 2 -per 1 -frames 2000 -eval_every 100"
    trainer = fork(f"{TINY} {flags} --remote 127.0.0.1:{port} --remote_timeout 1 -info cut")
    read_until(trainer, "frame  200/")
    {"server": server, "trainer": trainer}[whom].send_signal(sign)
    assert message in finish(trainer, status)
    assert checkpoint("runs/cut")["loop"]["frames"] >= 200
    sackit(f"--resume cut --remote 127.0.0.1:{serve()[1]} --remote_timeout 60")
    assert outcome("runs/cut") == outcome(train(flags))


def test_bad_clients_do_not_stop_the_server(serve, train):
    port = serve()[1]
    address, junk = f"127.0.0.1:{port}", pickle.dumps(print)
    framed = struct.pack("<II", len(junk), 0) + junk
    for data in (b"", b"GET / HTTP/1.1\r\n\r\n", struct.pack("<II", 2**31, 2**31), framed):
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(data)
    for actions in (np.zeros((4, 9), np.float32), np.full((1, 3), np.nan, np.float32)):
        with closing(RemoteGroup(address, Recipe(""), 1, 10)) as group:
            group.connect()
            group.begin(0, "training", [Start(0, 0, np.zeros((0, 3), np.float32))])
            group.send(actions)
            with pytest.raises(ContactLost):
                group.receive()
    with closing(RemoteGroup(address, Recipe(""), 10**6, 10)) as greedy:  # noqa: SIM117
        with pytest.raises(UserError, match="allows 256 envs"):
            greedy.connect()
    with socket.create_connection(("127.0.0.1", port)):  # one that says nothing
        assert rows(train(f"--remote {address}"))[-1]["frame"] == 60


def test_slow_and_silent_clients_lock_nobody_out(monkeypatch):
    monkeypatch.setattr("agents.collect.server.MOST_GREETINGS", 70)
    with ExitStack() as stack:
        server = stack.enter_context(EnvServer("toy_envs:Reach-v0", {}, "127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(server.shutdown)
        slow = [
            stack.enter_context(socket.create_connection(server.server_address, 10))
            for _ in range(99)
        ]
        for client in slow[-50:]:
            client.sendall(b"\x09")
        group = RemoteGroup(f"127.0.0.1:{server.server_address[1]}", Recipe(""), 1, 10)
        stack.enter_context(closing(group)).connect()
        monkeypatch.setattr("agents.collect.server.GREETING_SECONDS", 0)
        for client in slow:  # each is dropped, so reading comes to an end
            with client.makefile("rb") as stream:
                stream.read()
        assert len(group.begin(0, "training", [Start.of(group.task)])) == 1


def test_images_cross_the_wire_as_bytes(serve):
    address = f"127.0.0.1:{serve('-env task_envs:Blob-v0')[1]}"
    with closing(RemoteGroup(address, Recipe("", frame_stack=2), 1, 10)) as group:
        group.connect()
        [(row, _)] = group.begin(0, "training", [Start.of(group.task)])
    assert (row.dtype, row.shape) == (np.uint8, (2 * 24 * 28 * 3,))


def test_the_token_must_match(serve, sackit, monkeypatch):
    flags = f"{TINY} --remote 127.0.0.1:{serve(SACKIT_TOKEN='right')[1]}"
    for token in ("", "wrong"):
        monkeypatch.setenv("SACKIT_TOKEN", token)
        assert "has another token" in sackit(flags, status=2)
    monkeypatch.setenv("SACKIT_TOKEN", "right")
    assert "Done" in sackit(flags)


def test_refusals(serve, sackit, script, monkeypatch):
    monkeypatch.delenv("SACKIT_TOKEN", raising=False)
    server, port = serve()
    remote = f"{TINY} --remote 127.0.0.1:{port}"
    assert "serves toy_envs:Reach-v0" in sackit(f"{remote} -env os:Anything-v0", status=2)
    other = serve("""-env toy_envs:Reach-v0 --env_kwargs '{"scale": 2}'""")[1]
    both = f"{NO_ENV} -w 2 --remote 127.0.0.1:{port},127.0.0.1:{other}"
    assert "serve different envs" in sackit(both, status=2)
    assert "Cannot listen" in script(env_server, f"-env Pendulum-v1 --port {port}", status=2)
    exposed = "-env Pendulum-v1 --port 0 --host 0.0.0.0"
    assert "needs a shared token" in script(env_server, exposed, status=2)
    server.kill()
    server.wait()
    assert "No sackit env server answers" in sackit(remote, status=2)
    assert "Cannot join a Ray cluster" in sackit(f"--actors 1 --ray_address 127.0.0.1:{port}", 2)
    assert os.listdir() == []
