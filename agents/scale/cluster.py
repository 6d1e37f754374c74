"""Starts Ray on loopback, or joins a cluster and sends it the code."""

import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..config.capacity import usable_cores
from ..errors import UserError, import_extra
from ..ipc.child import signal_handlers_kept
from ..ipc.descendants import descendants
from ..ipc.modules import IMPORTED_FILES, SENT_VARIABLE

PROJECT = Path(__file__).resolve().parents[2]
NOT_SENT = shutil.ignore_patterns("__pycache__", ".*")
OPTIONS = {"logging_level": logging.ERROR, "log_to_driver": False}
OWN_TOKEN = secrets.token_hex(32)  # one per process, since Ray remembers the first that it sees
HOMES = ("HOME", "USERPROFILE")  # the second is Windows'
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yields the `ray` module, connected. If the caller has connected already, that is kept."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sackit-ray-")))
        variables = dict(QUIET)
        if not address:
            # Without this, Ray looks for the machine's outside address and listens there.
            variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        with variables_set(variables), signal_handlers_kept():
            ray = import_extra("ray", "Ray", "ray")
            if not ray.is_initialized():
                stack.callback(ray.shutdown)
                if address:
                    stack.enter_context(dying_with_us(set(), scratch))
                    join(ray, address, pack_code(scratch, __name__.split(".")[:-3]))
                else:
                    stack.enter_context(dying_with_us(start_locally(ray, scratch), scratch))
        yield ray


@contextmanager
def variables_set(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def dying_with_us(pids: set[int], scratch: Path) -> Iterator[None]:
    """Starts a shell that kills `pids` and removes `scratch` if this process is killed.

    Ray's agents and the folder would otherwise linger.
    """
    if os.name != "posix":
        yield
        return
    script = 'read all_is_well || { kill -9 "$@" 2>/dev/null; rm -rf -- "$0"; }'
    command = ["sh", "-c", script, str(scratch), *map(str, pids)]
    shell = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield
    finally:
        shell.communicate(b"\n")


def start_locally(ray: Any, scratch: Path) -> set[int]:
    """Starts Ray on this machine, and returns the ids of the new processes."""
    before = descendants()
    # A Ray head asks the cloud providers' metadata addresses where it runs, even with statistics
    # off, unless this file is in its home. So it gets a home of its own; actors get ours back.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    path = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)
    environment = dict.fromkeys(HOMES, str(Path.home())) | {"PYTHONPATH": path}
    constants = ray._private.ray_constants  # Ray set these on import, maybe before our variables
    variables = token() | dict.fromkeys(HOMES, str(scratch)) | {"PYTHONPATH": path}
    with variables_set(variables), ExitStack() as stack:
        stack.callback(setattr, constants, "ENABLE_RAY_CLUSTER", constants.ENABLE_RAY_CLUSTER)
        constants.ENABLE_RAY_CLUSTER = False
        ray.init(
            address="local", num_cpus=usable_cores(), num_gpus=0, include_dashboard=False,
            object_store_memory=2**28, runtime_env={"env_vars": environment}, **OPTIONS,
        )  # fmt: skip
    return {process.pid for process in descendants() - before}


def token() -> dict[str, str]:
    """Returns the variable that gives Ray its access token, unless the user has set one.

    Ray would otherwise keep the token in the head's home, where the actors do not look.
    """
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        return {}
    stored = Path.home() / ".ray" / "auth_token"
    return {"RAY_AUTH_TOKEN": stored.read_text().strip() if stored.is_file() else OWN_TOKEN}


def join(ray: Any, address: str, code: Path) -> None:
    remedy = "Start one with `ray start --head`, or leave out --ray_address."
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            host, _, port = address.removeprefix("ray://").rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        environment = {"working_dir": str(code), "env_vars": {SENT_VARIABLE: "1"}}
        ray.init(address=address, runtime_env=environment, **OPTIONS)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Cannot join a Ray cluster at {address} ({error}). {remedy}") from None


def pack_code(scratch: Path, package: list[str]) -> Path:
    """Returns a folder with this project and all that was imported from the working directory.

    That covers a user's env and parts. A package goes whole, with its data files; a lone module
    goes alone. `package` is the one that this project lies in, if it is installed.
    """
    code = scratch / "code"
    project = code.joinpath(*package)
    for folder in ("agents", "buffers", "networks", "scripts"):
        shutil.copytree(PROJECT / folder, project / folder, ignore=NOT_SENT)
    for file in PROJECT.glob("*.py"):
        shutil.copy(file, project)
    for file in filter(Path.is_file, IMPORTED_FILES):
        shutil.copy(file, code)
    for name in {name.partition(".")[0] for name in sys.modules}:
        files = [Path(name), Path(f"{name}.py")]
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if not spec:
            continue
        places = [*(spec.submodule_search_locations or []), spec.origin]
        imported_from = [Path(place).resolve() for place in places if place]
        for source in files:
            if source.resolve() not in imported_from:
                continue
            if source.is_file():
                shutil.copy(source, code)
            elif not (code / source).exists():
                shutil.copytree(source, code / source, ignore=NOT_SENT)
    return code
