import torch

from agents.refinements.huber import HuberReturn


def test_the_loss_is_square_up_to_an_error_of_one_and_linear_beyond():
    values = torch.tensor([[[1.5], [2.0]], [[-3.0], [3.0]]], requires_grad=True)
    losses = HuberReturn().losses(values, torch.tensor([[1.0], [2.0]]), None)
    losses.sum().backward()
    assert losses.flatten().tolist() == [0.125, 0, 3.5, 0.5]
    assert values.grad.flatten().tolist() == [0.5, 0, -1, 1]
