import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_envs import box

from agents.envs.layout import Layout
from agents.envs.task import Task
from networks import Encoder

SPACE = spaces.Dict(
    [
        ("front", box(0, 255, (9, 9, 3), np.uint8)),
        ("desired_goal", box(-1, 1, (2,))),
        ("depth", box(0, 5, (2, 32, 33))),
        ("gear", spaces.Discrete(3)),
    ]
)


def test_each_part_has_a_name_a_shape_a_dtype_and_a_role():
    layout = Layout(SPACE)
    assert [(p.name, p.shape, p.dtype, p.role) for p in layout.vectors + layout.images] == [
        ("desired_goal", (2,), "float32", "goal"),
        ("gear", (3,), "float32", "vector"),
        ("front", (9, 9, 3), "uint8", "image"),
        ("depth", (2, 32, 33), "float32", "image"),
    ]
    assert layout.cuts == [20, 264, 264 + 4224, 264 + 2 * 4224]


def test_an_encoder_gets_back_what_the_env_gave():
    SPACE.seed(0)
    task, raw, got = Task.of("toy", SPACE, box(-1, 1, (1,))), SPACE.sample(), []

    class Spy(torch.nn.Module):
        def forward(self, *parts):
            got[:] = [part[0].numpy() for part in parts]
            return parts[0]

    Encoder(Spy(), task.vector_size, task.images)(torch.from_numpy(task.observation(raw))[None])
    assert got[0].tolist() == [*raw["desired_goal"], *np.eye(3)[raw["gear"]]]
    np.testing.assert_array_equal(got[1], raw["front"], strict=True)
    np.testing.assert_array_equal(got[2], raw["depth"], strict=True)
    with pytest.raises(ValueError, match=r"front has shape \(9, 9\)"):
        task.observation(raw | {"front": np.zeros((9, 9))})


@pytest.mark.parametrize(
    ("space", "is_image"),
    [
        (box(-np.inf, np.inf, (4, 8, 10)), False),
        (box(0, 1e6, (5, 50, 60)), False),
        (box(0, 1, (4, 8, 10)), True),
        (box(0, 10, (7, 7, 3), np.uint8), True),
        (box(0, np.inf, (1, 48, 64)), True),
        (box(-np.inf, np.inf, (3, 84, 84)), True),
    ],
)
def test_a_table_is_not_an_image_unless_an_encoder_is_named(space, is_image):
    assert bool(Layout(space, {"images": "bounded"}).images) == is_image
    assert Layout(space, {"images": "all"}).images
