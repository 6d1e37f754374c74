"""Saves and reads policies. It also reads the state dicts of ejected scripts and the original."""

import io
import re
import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..config.files import check_stamp, stamp
from ..config.flags import parse_mapping
from ..config.migrations import upgraded_policy, without_idle_normalizer
from ..config.settings import FLAGS, Settings
from ..config.text import read_data
from ..envs.task import Task
from ..errors import UserError
from .atomic import replacing
from .checkpoint import check_size
from .folder import stored_flags


@dataclass
class SavedPolicy:
    path: Path
    weights: dict[str, Tensor]
    flags: dict[str, Any]
    task: Task | None  # None for bare weights, which do not describe their task
    eval_return: float | None = None
    is_original: bool = False
    unscaled: bool = False  # its actions go to the env as they are, only clipped
    checkpoint: Path | None = None  # set if the user named the run, and not the policy's file
    corrections: dict[str, Any] = field(default_factory=dict)  # to its run's config.json


def save_policy(
    path: Path, actor: torch.nn.Module, settings: Settings, task: Task, **facts: float | None
) -> None:
    weights = {name: tensor.cpu().clone() for name, tensor in actor.state_dict().items()}
    data = {"flags": stored_flags(settings), "task": task.to_json(), "weights": weights}
    content = io.BytesIO()  # torch would hide a full disk behind an error of its own
    torch.save(stamp("policy") | data | facts, content)
    with replacing(path) as file:
        file.write(content.getbuffer())


def read_policy(name: str | Path, runs_dir: str = "runs") -> SavedPolicy:
    path = Path(name).expanduser()
    if not path.exists() and (Path(runs_dir).expanduser() / name).exists():
        path = Path(runs_dir).expanduser() / name
    is_a_run = path.is_dir() or path.name == "checkpoint.npz"
    if is_a_run:
        folder = path if path.is_dir() else path.parent
        path = folder / "policy.pt"
        if not path.exists() and (folder / "actor.pt").exists():  # as a single script leaves it
            return read_policy(folder / "actor.pt")
    if not path.is_file():
        raise UserError(
            f"There is no policy at {path}. Give a run folder or a policy file. An Agent that is "
            "still open writes one when you call its save()."
        )
    try:
        saved = _interpret(path, _load(path))
        if not all(weights.isfinite().all() for weights in saved.weights.values()):
            raise ValueError("its weights are not finite")
    except UserError:
        raise
    except Exception as error:
        # Torch's own text is long, and advises unpickling the file.
        cause = f" ({error})" if type(error) is ValueError else ""
        raise UserError(
            f"{path} is damaged, or is not a policy{cause}. Give a run's policy.pt or best.pt, or "
            "a .pth of the original's actor. Files that hold pickled objects are never opened."
        ) from None
    checkpoint = path.with_name("checkpoint.npz")
    if is_a_run and checkpoint.exists():
        saved.checkpoint = checkpoint
    return saved


def _load(path: Path) -> Any:
    """Loads a torch file. Torch verifies no checksum, so it gets a new zip of checked members."""
    source: Any = path
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK" or zipfile.is_zipfile(file)  # the original's may be older
    if is_zip:
        source = io.BytesIO()
        with zipfile.ZipFile(path) as archive, zipfile.ZipFile(source, "w") as checked:
            if "state.json" in archive.namelist():
                raise UserError(f"{path} is a checkpoint. Give the policy.pt of its run.")
            check_size(archive)
            for name in archive.namelist():
                checked.writestr(name, archive.read(name))
        source.seek(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.load(source, map_location="cpu", weights_only=True)


def _interpret(path: Path, data: Any) -> SavedPolicy:
    if isinstance(data, dict) and "log_std_linear.weight" in data:
        return _from_original(path, data)
    if isinstance(data, dict) and "format" not in data:
        flags = _flags_of_ejected(path, data)
        if flags:
            return SavedPolicy(path, without_idle_normalizer(data, flags), flags, None)
    data = upgraded_policy(data, check_stamp(data, "policy", path))
    flags = _known_flags(data["flags"])
    task = Task.from_json(data["task"])
    score = data.get("eval_return")
    return SavedPolicy(path, data["weights"], flags, task, score, corrections=data["corrections"])


def _known_flags(stored: dict[str, Any]) -> dict[str, Any]:
    return parse_mapping({name: stored[name] for name in FLAGS if name in stored})


def _flags_of_ejected(path: Path, weights: dict[str, Tensor]) -> dict[str, Any]:
    """Infers an ejected script's flags from the weights' shapes and the .json beside them."""
    flags = _known_flags(_beside(path))
    layers = [weights[k].shape for k in weights if re.search(r"trunk\.layers\.\d+\.weight", k)]
    if not flags and not layers:
        return {}
    if not any(name.startswith("0.") for name in weights):
        flags["encoder"] = "none"
    flags["masks"] = any("unmasked." in name for name in weights)
    if flags.get("parts") or not layers:
        return flags
    return flags | {
        "layer_size": [outputs for _, outputs in layers],
        "d2rl": len(layers) > 1 and layers[1][0] > layers[0][1],
        "normalize": any("normalizer." in key for key in weights),
    }


def _from_original(path: Path, old: dict[str, Tensor]) -> SavedPolicy:
    layers = [name for name in ("fc1", "fc2", "fc3", "fc4") if f"{name}.weight" in old]
    sources = {f"trunk.layers.{index}": [name] for index, name in enumerate(layers)}
    weights = {}
    for ours, theirs in (sources | {"head": ["mu", "log_std_linear"]}).items():
        weights[f"{ours}.weight"] = torch.cat([old[f"{name}.weight"] for name in theirs]).T
        weights[f"{ours}.bias"] = torch.cat([old[f"{name}.bias"] for name in theirs])[None]
    flags: dict[str, Any] = {"layer_size": len(old["fc1.bias"]), "d2rl": len(layers) > 2}
    flags |= {"encoder": "none", "masks": False}
    beside = _beside(path)
    if beside.get("env") is not None:
        flags |= parse_mapping({"env": beside["env"]})
    unscaled = "n_updates" in beside  # the original has had this flag since February 2021
    return SavedPolicy(path, weights, flags, None, is_original=True, unscaled=unscaled)


def _beside(path: Path) -> dict[str, Any]:
    """Returns the flags that a script wrote beside its bare weights, if it wrote any."""
    beside = path.with_suffix(".json")
    if not beside.is_file():
        return {}
    data = read_data(beside)
    return data if isinstance(data, dict) else {}


V2_OBSERVATIONS = {
    f"{name}-v5": f"-env {name}-v4"
    for name in ("Humanoid", "HumanoidStandup", "Reacher", "InvertedDoublePendulum")
} | {"Ant-v5": "-env Ant-v4 --env_kwargs use_contact_forces=true"}


def load_weights(actor: torch.nn.Module, saved: SavedPolicy, task: Task) -> None:
    trained_on = (
        "another env" if saved.task is None else f"{saved.task.name} ({saved.task.sizes()})"
    )
    remedy = "Give the env that it was trained on."
    if saved.is_original and task.name in V2_OBSERVATIONS:
        older = V2_OBSERVATIONS[task.name]
        remedy = f"The observations of v5 differ from those of v2. To get those, add: {older}"
    mismatch = UserError(
        f"{saved.path} does not fit {task.name} ({task.sizes()}): it was trained on {trained_on}. "
        f"{remedy}"
    )
    if saved.task:
        if saved.task.sizes() != task.sizes():
            raise mismatch
    elif saved.is_original and task.choices:  # the original has only continuous actions
        raise mismatch
    try:
        actor.load_state_dict(saved.weights)
    except RuntimeError:
        if not saved.task:
            raise mismatch from None
        module = saved.flags.get("parts")
        names = saved.flags.get("patched")
        problem = f"{saved.path} is damaged: its weights do not fit the network it names."
        if module:
            problem = (
                f"The weights in {saved.path} do not fit the actor that {module} builds now. "
                "Restore that module as it was, or name a copy of it with --parts."
            )
        elif names:
            problem = (
                f"{saved.path} was trained with {names} replaced in run. Replace them in the same "
                "way before loading it, or put them in a file and name that with --parts."
            )
        raise UserError(problem) from None
    if saved.unscaled:
        task.actions.middle[:] = 0
        task.actions.reach[:] = 1
