"""Centres and scales the rewards, so that the better values lie near 0 and differ by about 1.

Both numbers are quantiles of the recent discounted sums of rewards, which are spread much as the
values are. So they follow the policy as it improves, and neither an offset, a crash penalty nor a
glitch can set them. The unit also keeps the best sum near the centre, since rare successes are what
a policy learns from. Taking (1 - discount) * centre from each reward lowers every value by the
centre, also where episodes terminate, so the best policy stays the same. Values far below the
centre are left large: use it with the widening bins of histogram.py.
Copy it into a folder with return_scale.py and ../protocols.py, keeping their relative places inside
that folder.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..protocols import Batch, Experience, Valuation
from .return_scale import RunningReturns

CENTRE_QUANTILE = 0.75
SPREAD_QUANTILE = 0.6  # of the distances from the centre
TOP = (
    2.0  # units above the centre, within which the best sum is kept, since the bins are fine there
)
RECURRING = 0.995  # a reward above this quantile may be a glitch, and does not raise the best sum
ROUNDING = 1e-5  # of the centre, within which sums differ only through float32
RARE = 0.9  # of the rewards are 0, when a quantile would lie in the fading tail of the sums
# Within these bounds, the later half of all sums is kept.
SHORTEST_MEMORY = 1000
LONGEST_MEMORY = 20_000
STEPS_PER_ESTIMATE = 100
SUMS_PER_STEP = 256  # that are kept, at most
RATE = 0.2  # at which each estimate is taken over, once there are enough sums
ENOUGH = 500


class RecentSums:
    def __init__(self) -> None:
        self.running = RunningReturns(starts_steady=True)
        self.sums = np.zeros(0)
        self.steady = np.zeros(0)  # what each of their rewards would sum to, if paid for ever
        self.unpaid = 0.0  # the share of recent rewards that were 0
        self.waiting: list[Any] = []  # both kinds of sum, so that a GPU is seldom waited for
        self.steps = 0
        self.seen = 0

    def add(self, rows: Experience) -> bool:
        """Returns whether it is time to `take_in` what is waiting."""
        stride = -(-len(rows) // SUMS_PER_STEP)  # rounded up
        kept = slice(self.steps % stride, None, stride)
        sums = self.running.add(rows)[kept]
        steady = rows.rewards[kept] / (1 - rows.discounts[kept]).clip(min=1e-6)
        self.waiting.append([sums, steady])
        self.steps += 1
        return len(self.waiting) >= min(STEPS_PER_ESTIMATE, self.steps / 2)

    def waiting_lists(self) -> list[list[list[float]]]:
        pairs = []
        for sums, steady in self.waiting:
            pairs.append([_as_list(sums), _as_list(steady)])
        return pairs

    def take_in(self) -> None:
        sums, steady = np.concatenate(self.waiting_lists(), axis=1)
        self.waiting = []
        self.seen += len(sums)
        memory = min(max(self.seen // 2, SHORTEST_MEMORY), LONGEST_MEMORY)
        self.sums = np.concatenate([self.sums, sums])[-memory:]
        self.steady = np.concatenate([self.steady, steady])[-memory:]
        share = min(1.0, len(sums) / len(self.sums))
        self.unpaid += share * (float(np.mean(steady == 0)) - self.unpaid)

    def best(self) -> float:
        """Returns the largest sum, as far as rewards that recur can explain it."""
        return float(min(self.sums.max(), np.quantile(self.steady, RECURRING)))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"running": self.running.state(), "waiting": self.waiting_lists()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.running.load_state(state["running"])
        vars(self).update({name: state[name] for name in vars(self) if name != "running"})


def _as_list(numbers: Any) -> list[float]:
    return numbers if isinstance(numbers, list) else numbers.tolist()


class ValueScale(nn.Module):
    centre: Tensor
    spread: Tensor
    unwatched = ("recent",)  # no update reads it, so a change needs no new recording

    def __init__(self) -> None:
        super().__init__()
        self.recent = RecentSums()  # a warm start has none, and so adapts at once
        self.register_buffer("centre", torch.zeros(1))
        self.register_buffer("spread", torch.ones(1))

    def forward(self, batch: Batch) -> Batch:
        centred = batch.rewards - (1 - batch.discounts) * self.centre
        return batch._replace(rewards=centred / self.spread)

    def scaled(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.spread

    def unscaled(self, values: Tensor) -> Tensor:
        return values * self.spread + self.centre

    def see(self, rows: Experience) -> None:
        if self.recent.add(rows):
            self.recent.take_in()
            self.estimate(self.recent.sums, RATE if self.recent.seen > ENOUGH else 1.0)

    def estimate(self, sums: np.ndarray, rate: float) -> None:
        centre = float(np.quantile(sums, CENTRE_QUANTILE))
        distances = np.abs(sums - centre)
        spread = float(np.quantile(distances, SPREAD_QUANTILE))
        least = max(ROUNDING * abs(centre), 1e-30)
        if spread <= least or self.recent.unpaid > RARE:  # the few rewards must set the scale
            spread = float(np.sqrt(np.square(distances).mean()))
        spread = max(spread, (self.recent.best() - centre) / TOP)
        self.centre.add_(rate * (centre - self.centre))
        if spread > least:  # it may move by powers of ten
            self.spread.pow_(1 - rate).mul_(spread**rate)
        else:
            self.spread.clamp_(min=least)

    def state(self) -> dict[str, Any]:
        return self.recent.state()

    def load_state(self, state: dict[str, Any]) -> None:
        self.recent.load_state(state)


class RelativeValues:
    """Weighs each state below the centre by 1 / sqrt(1 + value^2) in the actor's loss.

    Far below it, the values' slopes and their errors are both large, and would drown the
    states that a good policy visits. The best action in each state stays the same.
    """

    def __init__(self, valuation: Valuation) -> None:
        self.valuation = valuation
        self.next_values = valuation.next_values
        self.stored_values = valuation.stored_values

    def policy_values(self, sac: Any, observations: Tensor, policy: Any) -> tuple[Tensor, Tensor]:
        values, log_probs = self.valuation.policy_values(sac, observations, policy)
        return values * (1 + values.detach().clamp(max=0).square()).rsqrt(), log_probs
