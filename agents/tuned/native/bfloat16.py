"""Rounds the operands of a matrix product to bfloat16, and packs them two to a 32-bit word.

One instruction then does two steps of the product's depth, and adds them to a float32 sum. A word
holds an element from the first half of the depth and the matching one from the second half. So
packing is a formula on each element, whatever the operand's layout, and the product's kernel moves
the words about exactly as it moves float32 numbers.
"""

import torch

from .expressions import Expr

HIGH_HALF, LOW_HALF = -0x10000, 0xFFFF
# A side of a product that is shorter than this gains less than packing costs. This also keeps the
# first layer of most networks in float32, and with it the observations.
SHORTEST_SIDE = 32


def _rounded(value: Expr) -> Expr:
    """The high 16 bits of the result are the nearest bfloat16. Ties go to the even one."""
    bits = value.bits(torch.int32)
    return bits + 0x7FFF + ((bits >> 16) & 1)


def packed(first: Expr, second: Expr | None) -> Expr:
    """An odd depth leaves its last element without a partner, which then counts as 0."""
    high = _rounded(first) & HIGH_HALF
    if second is None:
        return high
    return high | ((_rounded(second) >> 16) & LOW_HALF)
