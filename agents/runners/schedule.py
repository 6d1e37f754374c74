"""The fraction of the run that is done, which drives PER's beta and ERE's eta."""

from dataclasses import dataclass


@dataclass
class Schedule:
    total: int
    start_frame: int = 0
    start_fraction: float = 0.0
    by_episodes: float = 0.0  # the fraction of -ep that is done; whichever is further counts

    def fraction(self, frames: int) -> float:
        part = min(1.0, (frames - self.start_frame) / max(self.total - self.start_frame, 1))
        return max(self.start_fraction + (1 - self.start_fraction) * part, self.by_episodes)

    def retarget(self, frames: int, total: int) -> None:
        """Goes on from where it is to 1 at the new total, so that it never moves backwards."""
        if total != self.total:
            self.start_frame, self.start_fraction = frames, self.fraction(frames)
            self.total = total
