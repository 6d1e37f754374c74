from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence


def pictures(name):
    if name.endswith(".gif"):
        return [
            np.array(image.convert("RGB")) for image in ImageSequence.Iterator(Image.open(name))
        ]
    about, *frames = imageio_ffmpeg.read_frames(name)
    return [np.frombuffer(frame, np.uint8).reshape(*about["size"][::-1], 3) for frame in frames]


@pytest.mark.parametrize(
    ("env", "name", "count"), [("Pendulum-v1", "out.gif", 12), ("AntBulletEnv-v0", "out.mp4", 6)]
)
def test_a_film_of_one_episode_shows_movement(train, sackit, monkeypatch, env, name, count):
    monkeypatch.delenv("DISPLAY", raising=False)
    folder = train(f"-env {env} -frames 0 --eval_max_steps 12 -eval_runs 3")
    assert sackit(f"--saved_model {folder} --video {name}").endswith("over 1 episodes\n")
    film = np.array(pictures(name), float)
    assert len(film) == count
    assert film[0].std() > 10
    assert np.abs(film[0] - film[-1]).max() > 100


def test_an_env_that_cannot_draw_is_refused(train, sackit):
    assert "render" in sackit(f"--saved_model {train()} --video out.gif", status=2)
    assert not Path("out.gif").exists()
