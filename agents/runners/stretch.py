"""What the supervisor asks of a training loop in one go."""

from typing import NamedTuple

from .schedule import Schedule
from .stop import Stop


class Stretch(NamedTuple):
    until: int  # the frame at which to hand control back
    limit: int  # the frame up to which other processes may run on meanwhile
    schedule: Schedule
    stop: Stop
    one_episode: bool = False  # also hand control back as soon as an episode ends

    def pending(self, frames: int, episodes: int = 0) -> bool:
        return frames < self.until and not self.stop.signal and not (self.one_episode and episodes)
