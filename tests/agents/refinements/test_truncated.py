import torch

from agents.refinements.truncated import TruncatedReturn

VALUES = torch.tensor([[[1.0, 9, 4], [0, 0, 3]], [[2, 3, 5], [7, 8, 6]]])  # critic, row, quantile


def test_the_target_pools_both_critics_and_drops_the_highest():
    assert TruncatedReturn(1).pessimistic(VALUES).tolist() == [[1, 2, 3, 4], [0, 0, 3, 6]]
    assert TruncatedReturn(0).pessimistic(VALUES)[0].tolist() == [1, 2, 3, 4, 5, 9]


def test_the_actor_sees_the_mean_of_all_quantiles():
    torch.testing.assert_close(TruncatedReturn(1).expected(VALUES), torch.full((1, 2, 1), 4.0))
