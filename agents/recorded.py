"""Shows each row to the parts that keep running statistics, as it is stored.

Statistics of sampled batches would follow PER's priorities and ERE's window. A preparation takes
part by having `record(row)`. Copy with protocols.py.
"""

from collections.abc import Iterable
from typing import Any

from .protocols import Preparation, Row


class RecordedReplay:
    """Any buffer, with another `add`."""

    def __init__(self, replay: Any, preparations: Iterable[Preparation]) -> None:
        parts: list[Any] = [getattr(method, "__self__", method) for method in preparations]
        self.replay, self.parts = replay, [part for part in parts if hasattr(part, "record")]
        for part in self.parts:
            part.follows_batches = False

    def add(self, *row: Any) -> None:
        self.replay.add(*row)
        self.record(row)

    def record(self, row: Row) -> None:
        for part in self.parts:
            part.record(row)

    def __len__(self) -> int:
        return len(self.replay)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.replay, name)
