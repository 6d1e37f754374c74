"""What the supervisor asks of a training loop in one go."""

from typing import NamedTuple

from .schedule import Schedule
from .stop import Stop


class Goal(NamedTuple):
    until: int  # the frame at which to hand control back
    limit: int  # the frame up to which other processes may run on meanwhile
    schedule: Schedule
    stop: Stop

    def pending(self, frames: int) -> bool:
        return frames < self.until and not self.stop.signal
