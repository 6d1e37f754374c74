"""A damaged file gives the very same values or a refusal. A folder that moves loses nothing."""

import json
import shutil
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from simulators import Cart
from support import checkpoint, rows, simulator, weights

import run
from agents.envs.make import describe
from agents.envs.recipe import recipe_of
from agents.errors import RunError, UserError
from agents.records.checkpoint import reading_checkpoint
from agents.records.demo_files import read_arrays
from agents.records.policy_file import read_policy
from agents.scale.hogwild import HogwildLoop

SMALL = dict(env=Cart, layer_size=8, batch_size=7, learning_starts=20, frames=60, eval_every=20)


def as_text(tree):
    def array(value):
        return [str(value.dtype), value.shape, np.asarray(value).tobytes().hex()]

    return json.dumps(tree, default=array)


def whole_checkpoint(path):
    with reading_checkpoint(path) as state:
        return as_text(state)


def whole_policy(path):
    saved = read_policy(path)
    return as_text([saved.weights, saved.flags, saved.task.to_json()])


def whole_recording(path):
    settings = run.api.Settings(env="simulators:Cart-v0")
    run.api.Demonstrations(str(path), describe(recipe_of(settings)))
    return as_text(read_arrays(str(path)))


def damaged(path):
    """Bits of each member's zip header, own header, data and directory entry; and truncations."""
    data, rng = path.read_bytes(), np.random.default_rng(0)
    with zipfile.ZipFile(path) as archive:
        starts, directory = (
            [member.header_offset for member in archive.infolist()],
            archive.start_dir,
        )
    entries = np.linspace(directory, len(data), len(starts) + 1, dtype=int)
    ends, each = [*starts[1:], directory], max(1, 100 // len(starts))
    spans = [*pairwise(entries)]
    for start, end in zip(starts, ends, strict=True):
        spans += [
            (start, start + 55),
            (start + 55, min(start + 130, end)),
            (max(start, end - 200), end),
        ]
    places = [rng.integers(*span) for span in spans for _ in range(each)]
    for place in [*places, *range(len(data) - 22, len(data)), *range(4)]:
        yield data[:place] + bytes([data[place] ^ 1 << rng.integers(8)]) + data[place + 1 :]
    for length in [*starts, directory, len(data) - 1]:
        yield data[:length]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("checkpoint.npz", whole_checkpoint),
        ("policy.pt", whole_policy),
        ("it.npz", whole_recording),
    ],
)
def test_a_flipped_bit_or_a_cut_gives_the_same_values_or_a_refusal(train, name, read):
    folder = train(f"{simulator('Cart')} -layer_size 40, -frames 600 --updates 0.01")
    run.evaluate(folder, record=folder / "it.npz")
    path, refused = folder / name, 0
    expected = read(path)
    for content in list(damaged(path)):
        path.write_bytes(content)
        try:
            assert read(path) == expected
        except UserError:
            refused += 1
        assert path.read_bytes() == content
    assert refused > 200


def test_a_header_that_claims_fewer_rows_is_refused_with_what_can_be_used(train, sackit):
    path = train("-frames 900 --updates 0.01") / "checkpoint.npz"
    path.write_bytes(content := path.read_bytes().replace(b"(900, 15)", b"(100, 15)"))
    assert f"--init_from {path.with_name('policy.pt')}" in sackit(f"--resume {path.parent}", 2)
    assert path.read_bytes() == content
    sackit(f"--init_from {path.with_name('policy.pt')} -frames 0")


def test_a_renamed_run_follows_its_folder_and_leaves_its_successor_alone():
    def rename(row):
        if row["frame"] == 20:
            Path("runs/it").rename("runs/moved")
            run.train(**SMALL, seed=1, info="it")
            files.update({path: path.read_bytes() for path in Path("runs/it").iterdir()})

    files = {}
    try:
        folder = run.train(**SMALL, info="it", callback=rename)
        assert folder.samefile("runs/moved")
    except RunError:  # where the system cannot tell where it went
        folder = run.train(env=Cart, resume="runs/it_2")
    assert files == {path: path.read_bytes() for path in Path("runs/it").iterdir()}
    assert weights(folder) == weights(run.train(**SMALL))


@pytest.mark.parametrize("taken", [False, True])
def test_a_deleted_run_is_saved_under_a_free_name_and_stops(taken):
    def delete(row):
        if row["frame"] == 20:
            shutil.rmtree("runs/it")
            if taken:
                Path("runs/it").mkdir()

    new = "runs/it_2" if taken else "runs/it"
    with pytest.raises(RunError, match=f"deleted or moved.*\n.*frame 40 is kept: --resume {new}"):
        run.train(**SMALL, info="it", callback=delete)
    run.train(env=Cart, resume=new)
    unbroken = run.train(**SMALL)
    assert (weights(new), rows(new)) == (weights(unbroken), rows(unbroken))
    assert not taken or not list(Path("runs/it").iterdir())


def test_hogwild_resumes_one_whole_generation(train, sackit, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    folder = train("--hogwild 1")
    first = (folder / "checkpoint-worker0.npz").read_bytes()
    for owner, name, saved in [
        ("agents.train.supervisor", "save_checkpoint", 60),
        (HogwildLoop, "settle", 80),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(
                *([f"{owner}.{name}"] if isinstance(owner, str) else [owner, name]), killed
            )
            sackit(f"--resume {folder} -frames 80", status=130)
        assert checkpoint(folder)["loop"]["frames"] == [saved]
    sackit(f"--resume {folder} -frames 100")
    with reading_checkpoint(folder / "checkpoint-worker0.npz") as state:
        assert state["loop"]["trainer"]["replay"]["added"] == 100
    (folder / "checkpoint-worker0.npz").write_bytes(first)
    assert "another generation" in sackit(f"--resume {folder}", status=2)
