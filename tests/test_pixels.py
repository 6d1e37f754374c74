import shutil
import tracemalloc

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from support import EVERYTHING, ROOT, checkpoint, rows, task_env, weights
from task_envs import Blob

import run
from agents import api
from agents.records.checkpoint import save_checkpoint
from networks.augment import shifted
from networks.conv import Convolutions

LEARNS = "-layer_size 32 -bs 32 -lr_a 2e-3 -lr_c 2e-3 -a 0.02 -eval_runs 20 -frames 300"


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ""),
        ({"shape": [2, 24, 28], "beside": True}, "--normalize -frames 500"),
        ({"shape": [7, 9, 2], "discrete": True}, EVERYTHING),
        ({"beside": True}, "--pixels 25 --frame_stack 2 --env_kwargs {} --vector process"),
    ],
)
def test_it_learns_on_the_tuned_path_and_the_export_acts_alike(train, sackit, options, flags):
    folder = train(f"{task_env('Blob', **options)} {LEARNS} {flags}")
    assert rows(folder)[-1]["eval_return"] > 0.7
    sackit(f"--saved_model {folder} --export it.onnx")
    policy, session = run.load_policy(folder), onnxruntime.InferenceSession("it.onnx")
    observation, _ = policy.wrap(Blob(**policy.task.kwargs)).reset(seed=0)
    parts = (
        [observation["sign"], observation["eye"]]
        if isinstance(observation, dict)
        else [observation]
    )
    inputs = {
        place.name: part[None] for place, part in zip(session.get_inputs(), parts, strict=True)
    }
    assert session.run(None, inputs)[0][0] == pytest.approx(policy.act(observation), abs=1e-4)


def test_it_resumes_exactly_and_follows_plain_autograd(train, sackit):
    flags = f"{task_env('Blob')} --frame_stack 3 -per 1 --per_beta 1 -n_step 2 -repm 40"
    folder, unbroken = train(f"{flags} -frames 33"), train(flags)
    sackit(f"--resume {folder} -frames 60")
    assert weights(folder) == weights(unbroken)
    tuned, plain = (checkpoint(train(f"{flags} -frames 25 --tuned {t}"))["learner"] for t in (1, 0))
    name = "encoder.network.eyes.0.layers.0.weight.exp_avg"
    np.testing.assert_allclose(tuned[name], plain[name], atol=1e-5, rtol=1e-3)


def test_a_shift_is_a_crop_of_the_image_with_its_edge_repeated():
    images = torch.arange(200 * 2 * 5 * 7 * 3).reshape(200, 2, 5, 7, 3)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        moved, found = shifted(images, 1).numpy(), set()
    padded = np.pad(images.numpy(), [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], mode="edge")
    for image, frame in zip(moved, padded, strict=True):
        crops = {(y, x): frame[:, y : y + 5, x : x + 7] for y, x in np.ndindex(3, 3)}
        [place] = [place for place in crops if (crops[place] == image).all()]
        found.add(place)
    assert len(found) == 9


@pytest.mark.parametrize(
    ("shape", "kind", "first", "flat"),
    [
        ((84, 84, 3), "nature", (32, 3, 8, 8), 64 * 7 * 7),
        ((9, 84, 84), "drq", (32, 9, 3, 3), 32 * 35 * 35),
        ((3, 32, 40, 2), "auto", (32, 6, 4, 4), 32 * 3 * 4),
        ((10, 10, 10), "auto", (16, 10, 3, 3), 16 * 8 * 8),
        ((36, 48), "auto", (32, 1, 4, 4), 32 * 3 * 4),
    ],
)
def test_the_encoder_finds_the_channels(shape, kind, first, flat):
    task = api.Task.of("", spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(2))
    [eye] = run.build_encoder(api.Settings(encoder=kind), task).eyes
    assert (eye.layers[0].weight.shape, eye.head.in_features) == (first, flat)


@pytest.mark.parametrize(("shape", "last"), [((2, 26, 30, 3), True), ((4, 26, 30), False)])
def test_the_encoder_is_a_plain_convolution_over_frames_and_colours(shape, last):
    eye = Convolutions((shape, last, 0.5)).eval()
    images = torch.randint(4, (3, *shape), dtype=torch.uint8)
    hidden = 0.5 * (images.movedim(-1, 2).flatten(1, 2) if last else images)
    hidden -= hidden.mean(dim=(1, 2, 3), keepdim=True)
    for layer in eye.layers:
        hidden = layer(hidden).relu()
    wanted = eye.norm(eye.head(hidden.movedim(1, -1).flatten(1))).tanh()
    torch.testing.assert_close(eye(images), wanted, atol=1e-4, rtol=0)


def test_the_encoder_can_tell_two_blank_images_apart():
    eye = Convolutions(((26, 30), False, 1 / 255))
    torch.nn.init.normal_(eye.brightness)
    dark, bright = eye(torch.stack([torch.full((26, 30), level) for level in (0, 255)]))
    assert (dark - bright).abs().mean() > 0.1


def test_stacked_frames_are_kept_once_and_are_saved_without_a_copy(tmp_path):
    space, rng = spaces.Box(0, 255, (3, 84, 84, 3), np.uint8), np.random.default_rng(0)
    task = api.Task.of("", space, spaces.Discrete(2), shaping={"frame_stack": 3})
    frames = rng.integers(0, 256, (5003, 84, 84, 3), np.uint8)
    tracemalloc.start()
    replay = run.whole_replay(api.Settings(replay_memory=5000, per=True, tuned=False), task)
    for step in range(5000):
        replay.add(frames[step:][:3].ravel(), 0, 0.0, frames[step + 1 :][:3].ravel(), 0.9)
    save_checkpoint(tmp_path / "it.npz", replay.state())
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 5000 * 22_000
    assert peak < held + 40e6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{task_env('Blob', shape=[900, 900, 3])} -repm 9e6", "Lower -repm"),
        (f"{task_env('Blob')} --encoder nature", "too small for the nature encoder"),
        ("--encoder drq", "has no image for --encoder"),
        ("-env toy_envs:Reach-v0 --pixels 32", "Cannot make"),
    ],
)
def test_refusals(sackit, flags, message):
    assert message in sackit(flags, status=2)


def test_a_grid_that_the_first_release_flattened_stays_flat(sackit):
    stored = ROOT / "tests/fixtures/format-1/grid"
    shutil.copytree(stored, "old")
    assert f"return {rows(stored)[-1]['eval_return']:.2f}" in sackit("--saved_model old")
    assert "126 observations" in sackit("--resume old -frames 90")
    ours, theirs = (torch.load(p)["weights"] for p in ("old/policy.pt", stored / "at-frame-90.pt"))
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)
    assert "126 observations" in sackit(f"{task_env('Blob', shape=[7, 9, 2])} --encoder none")


def test_the_preset_finds_a_small_mark_among_features_that_hardly_vary(sackit):
    flags = "--preset fast --learning_starts 200 -frames 1500 -eval_every 100 -eval_runs 20"
    sackit(f"{task_env('Mark')} {flags} -bs 32 --stop_at -0.05 -info mark")
    assert rows("runs/mark")[-1]["eval_return"] >= -0.05
