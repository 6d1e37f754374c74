"""exp, log and the rest for float32, from arithmetic alone, so that they work on whole vectors.

Each is within a few units in the last place, and treats infinities and NaN as torch does.
"""

import math
from collections.abc import Callable, Sequence

import torch

from .expressions import Expr, at_least, at_most, where

# ln 2 in two parts. The first has so few bits that its product with a whole number is exact.
LN2_HIGH = 0.693359375
LN2_LOW = math.log(2) - LN2_HIGH


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """From the constant term up."""
    value = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = value.real("fmuladd", x, coefficient)
    return value


def _reduced(x: Expr) -> tuple[Expr, Expr]:
    """n and e^r - 1, where x = n ln 2 + r."""
    x = at_most(at_least(x, -110), 90)
    shifted = x.real("fmuladd", math.log2(math.e), 1.5 * 2**23)  # no bit is left for a fraction
    n = shifted - 1.5 * 2**23
    r = n.real("fmuladd", -LN2_LOW, n.real("fmuladd", -LN2_HIGH, x))
    tail = polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
    return shifted.bits(torch.int32) - 0x4B400000, (r * r).real("fmuladd", tail, r)


def _scaled(value: Expr, n: Expr) -> Expr:
    """In two steps, since 2^n itself may be out of range."""
    for part in (n >> 1, n - (n >> 1)):
        value = value * ((part + 127) << 23).bits(torch.float32)
    return value


def exp(x: Expr) -> Expr:
    n, small = _reduced(x)
    return _scaled(small + 1, n)


def expm1(x: Expr) -> Expr:
    n, small = _reduced(x)
    return where(n.equals(0), small, _scaled(small + 1, n) - 1)


def log(x: Expr) -> Expr:
    tiny = x < 2.0**-126
    bits = where(tiny, x * 2.0**23, x).bits(torch.int32)
    n = (bits - 0x3F3504F3) >> 23  # so that x / 2^n lies between sqrt(1/2) and sqrt(2)
    m = (bits - (n << 23)).bits(torch.float32)
    s = (m - 1) / (m + 1)
    exponent = where(tiny, n - 23, n).to(torch.float32)
    value = s * polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])  # 2 atanh(s)
    value = value + exponent * LN2_LOW + exponent * LN2_HIGH
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), value, special)


def log1p(x: Expr) -> Expr:
    whole = x + 1
    value = log(whole) * (x / (whole - 1))  # the second factor undoes the rounding of 1 + x
    return where(whole.equals(1) | x.equals(math.inf), x, value)


def tanh(x: Expr) -> Expr:
    grown = expm1(2 * at_most(abs(x), 10))
    return (grown / (grown + 2)).real("copysign", x)


def _sine(x: Expr, quarter_turns: int) -> Expr:
    """The reduction is in float64, which is exact enough for |x| up to about 1e8."""
    turns = x.to(torch.float64) * (0.5 / math.pi) + quarter_turns / 4
    turns = turns - (turns + 1.5 * 2**52 - 1.5 * 2**52)
    turns = where(abs(turns) > 0.25, turns.like(0.5).real("copysign", turns) - turns, turns)
    r = (at_most(at_least(turns, -0.25), 0.25) * (2 * math.pi)).to(torch.float32)
    return r * polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])


def erf(x: Expr) -> Expr:
    """Its series near 0, and Abramowitz and Stegun's 7.1.26 beyond, which is within 2e-7."""
    terms = [(-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(7)]
    near = x * polynomial(x * x, [2 / math.sqrt(math.pi) * term for term in terms])
    t = 1 / (1 + 0.3275911 * abs(x))
    factor = polynomial(t, [0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    return where(abs(x) < 0.6, near, (1 - factor * exp(-x * x)).real("copysign", x))


FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "tanh": tanh,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
    "erf": erf,
}
