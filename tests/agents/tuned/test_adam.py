import torch

from agents.tuned.adam import FusedAdam


def test_a_dead_units_moments_never_become_denormal_and_its_weight_stays():
    weight = torch.tensor([0.05])
    optimizer, history = FusedAdam([weight], lr=3e-4), []
    for step in range(2000):
        weight.grad = torch.tensor([0.0 if step else 1.0])
        optimizer.step()
        history.append(weight.item())
    assert optimizer.state[weight]["exp_avg"].abs() > torch.finfo(torch.float32).tiny
    assert history[500] == history[-1] < 0.05
