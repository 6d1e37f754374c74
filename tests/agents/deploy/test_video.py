import sys
from pathlib import Path
from unittest.mock import Mock

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from agents.envs import screens


def pictures(name):
    if name.endswith(".gif"):
        return [
            np.array(image.convert("RGB")) for image in ImageSequence.Iterator(Image.open(name))
        ]
    about, *frames = imageio_ffmpeg.read_frames(name)
    return [np.frombuffer(frame, np.uint8).reshape(*about["size"][::-1], 3) for frame in frames]


@pytest.mark.parametrize(
    ("env", "name", "count"),
    [
        ("Pendulum-v1", "out.gif", 12),
        ("AntBulletEnv-v0", "out.mp4", 6),
        ("vector:Pendulum-v1", "out.gif", 12),
    ],
)
def test_a_film_of_one_episode_shows_movement(train, sackit, monkeypatch, env, name, count):
    monkeypatch.delenv("DISPLAY", raising=False)
    folder = train(f"-env {env} -frames 0 --eval_max_steps 12 -eval_runs 3")
    assert sackit(f"--saved_model {folder} --video {name}").endswith("over 1 episodes\n")
    film = np.array(pictures(name), float)
    assert len(film) == count
    assert film[0].std() > 10
    assert np.abs(film[0] - film[-1]).max() > 100


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux draws with EGL")
def test_envpool_is_filmed_with_egl_or_asks_for_it(train, sackit, monkeypatch):
    folder = train("-env envpool:Pendulum-v1 -frames 0 --eval_max_steps 3")
    monkeypatch.setattr(screens, "ctypes", Mock())
    sackit(f"--saved_model {folder} --video out.gif")
    assert np.std(pictures("out.gif")[0]) > 10
    screens.ctypes.CDLL.assert_called_once_with("libEGL.so", screens.ctypes.RTLD_GLOBAL)
    screens.ctypes.CDLL.side_effect = OSError
    assert "libegl-dev" in sackit(f"--saved_model {folder} --video other.gif", status=2)


def test_an_env_that_cannot_draw_is_refused(train, sackit):
    assert "render" in sackit(f"--saved_model {train()} --video out.gif", status=2)
    assert not Path("out.gif").exists()
