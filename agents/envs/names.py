"""Finds today's id for the env that a user names, and imports what registers it."""

import ctypes
import difflib
import importlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gymnasium.envs.registration import find_highest_version, parse_env_id, registry
from gymnasium.error import Error as GymError

from ..config.settings import FROM_PYTHON
from ..errors import UserError, import_extra
from ..ipc.modules import import_own_module
from .old_api import refuse_old_id

# The 57 standard games are listed so that an old Atari id is recognised without the Atari extra.
ATARI_GAMES = """
Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone BeamRider Berzerk Bowling
Boxing Breakout Centipede ChopperCommand CrazyClimber Defender DemonAttack DoubleDunk Enduro
FishingDerby Freeway Frostbite Gopher Gravitar Hero IceHockey Jamesbond Kangaroo Krull KungFuMaster
MontezumaRevenge MsPacman NameThisGame Phoenix Pitfall Pong PrivateEye Qbert Riverraid RoadRunner
Robotank Seaquest Skiing Solaris SpaceInvaders StarGunner Surround Tennis TimePilot Tutankham
UpNDown Venture VideoPinball WizardOfWor YarsRevenge Zaxxon
""".split()  # noqa: SIM905

BULLET = (
    "pybullet-envs-gymnasium\nThat compiles PyBullet, except on x86-64 Linux up to Python 3.11. "
    "To do without a compiler, first run: conda install -c conda-forge pybullet"
)

_output_lock = threading.RLock()


@contextmanager
def quiet_c_output() -> Iterator[None]:
    """Hides what PyBullet prints from C as it starts."""
    with _output_lock, open(os.devnull, "w") as nowhere:
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        for stream in saved:
            os.dup2(nowhere.fileno(), stream)
        try:
            yield
        finally:
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)
            for stream, original in saved.items():
                os.dup2(original, stream)
                os.close(original)


def ram_command(game: str) -> str:
    return f"-env ALE/{game}-v5 --env_kwargs obs_type=ram"


def resolve(name: str) -> str:
    """Returns an id that `gymnasium.make` accepts. A `module:` prefix is imported and kept."""
    if name.endswith(FROM_PYTHON):
        raise UserError(
            f"The env {name} came from Python, and is not stored. Give it again, with env= in "
            "run.train or run.evaluate."
        )
    module, _, env_id = name.rpartition(":")
    if module:
        import_own_module(module, "the env module")
    elif env_id.startswith("ALE/"):
        ale = import_extra("ale_py", name, '"gymnasium[atari]"')
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    elif env_id.startswith("MinAtar/"):
        if not any(known.startswith("MinAtar/") for known in registry):
            import_extra("minatar.gym", name, "minatar").register_envs()
    elif "Bullet" in env_id:
        env_id = env_id.replace("PyBulletEnv", "BulletEnv")
        with quiet_c_output():
            for package in ("pybullet_envs_gymnasium", "pybullet"):
                import_extra(package, name, BULLET)
    else:
        game = re.sub(r"(-ram)?(NoFrameskip|Deterministic)?(-v\d+)?$", "", env_id, count=1)
        if game in ATARI_GAMES and "-ram" in env_id:
            raise UserError(f"{name} is no more. For the console's RAM, use: {ram_command(game)}")
        if game in ATARI_GAMES:
            return resolve(f"ALE/{game}-v5")
    current = _current_version(env_id)
    if current is None:
        refuse_old_id(env_id)
        raise UserError(f"There is no env {name!r}. {_suggestion(env_id)}")
    return f"{module}:{current}" if module else current


def _works(env_id: str) -> bool:
    """Returns whether the id is registered and can still be made.

    Gymnasium keeps the ids of mujoco-py's tasks, which no longer install.
    """
    spec = registry.get(env_id)
    if spec is None:
        return False
    entry_point = spec.entry_point or spec.vector_entry_point
    if str(entry_point).startswith("gymnasium.envs.mujoco"):
        return (spec.version or 0) >= 4
    only_raises = getattr(entry_point, "__name__", "").startswith("_raise")
    return entry_point is not None and not only_raises


def _current_version(env_id: str) -> str | None:
    if _works(env_id):
        return env_id
    try:
        namespace, name, version = parse_env_id(env_id)
    except GymError:
        return None
    newest = find_highest_version(namespace, name)
    if newest is None or (version is not None and version > newest):
        return None
    return f"{namespace}/{name}-v{newest}" if namespace else f"{name}-v{newest}"


def _suggestion(env_id: str) -> str:
    with quiet_c_output(), suppress(ImportError):
        importlib.import_module("pybullet_envs_gymnasium")
    known = {other.lower(): other for other in registry if _works(other)}
    nearest = [known[match] for match in difflib.get_close_matches(env_id.lower(), known, 3, 0.5)]
    hint = "For an env of your own, use -env module:Id."
    return f"Nearest: {', '.join(nearest)}. {hint}" if nearest else hint
