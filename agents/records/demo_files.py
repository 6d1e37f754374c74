"""Reads demonstrations from an .npz, an HDF5 file or a local Minari dataset, as arrays by name.

A part of a Dict or Tuple lies under its path, such as `observations/desired_goal`.
"""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ..envs.layout import Keys, leaves, take
from ..errors import UserError, import_extra
from .atomic import replacing
from .checkpoint import Pickled, check_size, read_array

Arrays = dict[str, np.ndarray]
OTHER_NAMES = {
    "obs": "observations", "next_obs": "next_observations", "acts": "actions", "rews": "rewards",
    "terminals": "terminations", "dones": "terminations", "timeouts": "truncations",
}  # fmt: skip


def name_of(kind: str, path: Keys) -> str:
    return "/".join(map(str, [kind, *path]))


def read_arrays(source: str) -> Arrays:
    return in_our_layout(_stored_arrays(source))


def in_our_layout(stored: Arrays) -> Arrays:
    """Converts arrays from the layouts of D4RL, Stable-Baselines3 and the like to sackit's."""
    arrays = dict(stored)
    for name, array in stored.items():
        kind, slash, rest = name.partition("/")
        if kind in OTHER_NAMES:
            arrays.setdefault(OTHER_NAMES[kind] + slash + rest, array)
    count = np.size(arrays.get("rewards", ()))
    flags = {}
    for name in ("terminations", "truncations", "episode_starts"):
        if name in arrays:
            flags[name] = arrays[name].ravel()
    if not count or not flags:
        return arrays
    if any(flag.size != count or flag.dtype.kind not in "biuf" for flag in flags.values()):
        return arrays  # `Demonstrations` will refuse them, and say what is wrong
    terminated = flags.get("terminations", np.zeros(count, bool))
    timeouts = flags.get("truncations", np.zeros(count, bool))
    starts = flags.get("episode_starts", np.zeros(count, bool))
    truncated = np.logical_or(timeouts, np.append(starts[1:], False))
    # Missing flags are filled in for other layouts only. A file in ours must be complete.
    if stored.keys() & {*OTHER_NAMES, "episode_starts"}:
        arrays = {"terminations": terminated} | arrays | {"truncations": truncated}
    if {"dones", "timeouts"} <= stored.keys():  # `dones` is set at time limits too
        terminated = np.logical_and(terminated, timeouts == 0)
        arrays["terminations"] = terminated
    if "truncations" not in arrays:
        return arrays
    return _with_next_observations(arrays, terminated > 0, truncated)


def _with_next_observations(
    arrays: Arrays, terminated: np.ndarray, truncated: np.ndarray
) -> Arrays:
    """Takes each step's next observation from the following step, if the file stores none.

    A truncated step has no following step in its episode, so it is dropped.
    """
    count = len(terminated)
    observed = [name for name in arrays if name.partition("/")[0] == "observations"]
    for name in observed:
        if f"next_{name}" in arrays or arrays[name].shape[:1] != (count,):
            return arrays
    steps = np.arange(count)
    lost = (truncated | (steps == count - 1)) & ~terminated
    following = np.where(terminated | lost, steps, steps + 1)
    arrays = arrays | {f"next_{name}": arrays[name][following] for name in observed}
    arrays["truncations"] = np.append(lost[1:], False)
    for name, array in arrays.items():
        if array.shape[:1] == (count,):
            arrays[name] = array[~lost]
    return arrays


def _stored_arrays(source: str) -> Arrays:
    path = Path(source).expanduser()
    if path.suffix.lower() in (".hdf5", ".h5") and path.is_file():
        return _from_hdf5(path)
    if path.suffix.lower() != ".npz" and not path.is_file():
        return _from_minari(source, path)
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path in --demos.")
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(archive)
            arrays = {}
            for name in archive.namelist():
                # A pickled array gets this placeholder, which is refused only if it is used.
                array = np.array(None)
                with suppress(Pickled):
                    array = read_array(archive, name)
                arrays[name.removesuffix(".npy")] = array
            return arrays
    except Exception as error:
        raise UserError(
            f"{path} is damaged, or is not an .npz of plain arrays ({error}). Restore it from a "
            "copy, or write it with numpy.savez."
        ) from None


def _from_hdf5(path: Path) -> Arrays:
    h5py = import_extra("h5py", path.name, "h5py")
    arrays = dict[str, np.ndarray]()

    def take(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not name.startswith(("infos/", "metadata/")):
            arrays[name] = np.asarray(item)

    try:
        with h5py.File(path) as file:
            file.visititems(take)
    except (OSError, MemoryError) as error:
        raise UserError(f"Cannot read {path} ({error}). Restore it from a copy.") from None
    return arrays


def _from_minari(source: str, path: Path) -> Arrays:
    minari = import_extra("minari", f"{source} is no .npz, and Minari's format", '"minari[hdf5]"')
    try:
        if path.is_dir():
            dataset = minari.MinariDataset(path / "data" if (path / "data").is_dir() else path)
        else:
            dataset = minari.load_dataset(source, download=False)
        episodes = [_arrays_of(episode) for episode in dataset.iterate_episodes()]
        return {name: np.concatenate([one[name] for one in episodes]) for name in episodes[0]}
    except Exception as error:
        raise UserError(
            f"Cannot read the Minari dataset {source} ({type(error).__name__}: {error}). Give its "
            "folder, or an id that `minari list local` shows."
        ) from None


def _arrays_of(episode: Any) -> Arrays:
    """Returns a Minari episode as transitions. It stores one more observation than actions."""
    arrays = flattened("actions", episode.actions)
    for name, seen in flattened("observations", episode.observations).items():
        arrays |= {name: seen[:-1], f"next_{name}": seen[1:]}
    truncations = np.append(episode.truncations[:-1], True)
    return arrays | {
        "rewards": episode.rewards,
        "terminations": episode.terminations,
        "truncations": truncations,
    }


def flattened(name: str, tree: Any) -> Arrays:
    if not isinstance(tree, dict | tuple):
        return {name: np.array(tree)}
    parts = tree.items() if isinstance(tree, dict) else enumerate(tree)
    arrays: Arrays = {}
    for key, part in parts:
        arrays |= flattened(f"{name}/{key}", part)
    return arrays


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.steps: list[Arrays] = []

    def by_name(self, name: str, value: Any, space: gym.Space[Any]) -> Arrays:
        return {
            name_of(name, path): np.array(take(value, path)).reshape(leaf.shape or ())
            for path, leaf in leaves(space)
        }

    def end_episode(self) -> None:
        if self.steps and not self.steps[-1]["terminations"]:  # evaluation may have cut it
            self.steps[-1]["truncations"] = np.array(True)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.end_episode()
        observation, info = self.env.reset(**options)
        self.seen = self.by_name("observations", observation, self.observation_space)
        return observation, info

    def step(self, action: Any) -> Any:
        step = self.seen | self.by_name("actions", action, self.action_space)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.seen = self.by_name("observations", observation, self.observation_space)
        outcome: dict[str, Any] = {
            "rewards": reward,
            "terminations": terminated,
            "truncations": truncated,
        }
        step |= {name: np.reshape(value, ()) for name, value in outcome.items()}
        self.steps.append(step | {f"next_{name}": part for name, part in self.seen.items()})
        return observation, reward, terminated, truncated, info

    def save(self, path: Path) -> None:
        self.end_episode()
        arrays: Any = {
            name: np.stack([step[name] for step in self.steps]) for name in self.steps[0]
        }
        with replacing(path) as file:
            np.savez_compressed(file, **arrays)
