"""Replay for observations with images, which keeps each distinct frame once, as its bytes.

Such an observation is a row of bytes: a float32 vector, and then frames. This wraps another buffer,
which holds the vector and the frames' numbers. Frames are told apart by their content alone, so
stacks, n-step transitions and those of many envs share them in whatever order they arrive.
Copy it into a folder with uniform.py.
"""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from .uniform import Sample, UniformReplay, Wrapper

PIECE_BYTES = 2**24


class Frames:
    """Numbers the frames, and keeps each for as long as a transition uses it."""

    def __init__(self) -> None:
        self.frames: list[bytes] = []
        self.uses: list[int] = []
        self.numbers: dict[bytes, int] = {}
        self.free: list[int] = []

    def hold(self, frame: bytes) -> int:
        number = self.numbers.get(frame)
        if number is None:
            if not self.free:
                self.free.append(len(self.frames))
                self.frames.append(b"")
                self.uses.append(0)
            number = heapq.heappop(self.free)
            self.numbers[frame] = number
            self.frames[number] = frame
        self.uses[number] += 1
        return number

    def release(self, number: int) -> None:
        self.uses[number] -= 1
        if not self.uses[number]:
            del self.numbers[self.frames[number]]
            self.frames[number] = b""
            heapq.heappush(self.free, number)

    def state(self) -> dict[str, Any]:
        sizes = np.array([len(frame) for frame in self.frames], np.int64)
        count = max(1, PIECE_BYTES // sizes.max(initial=1))
        pieces = [Joined(self.frames[i : i + count]) for i in range(0, len(sizes), count)]
        return {"sizes": sizes, "uses": np.array(self.uses, np.int64), "pieces": pieces}

    def load_state(self, state: dict[str, Any]) -> None:
        """Empties `state["pieces"]`, so that the frames are never in memory twice."""
        self.frames = []
        self.uses = state["uses"].tolist()
        piece = np.zeros(0, np.uint8)
        for size in state["sizes"].tolist():
            while size > len(piece):
                piece = np.asarray(state["pieces"].pop(0))
            self.frames.append(piece[:size].tobytes())
            piece = piece[size:]
        self.numbers = {frame: number for number, frame in enumerate(self.frames) if frame}
        self.free = [number for number, frame in enumerate(self.frames) if not frame]


class Joined:
    """Holds frames that become one array only at the moment when they are written."""

    def __init__(self, frames: list[bytes]) -> None:
        self.frames = frames

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        return np.frombuffer(b"".join(self.frames), np.uint8)


class ImageReplay(Wrapper):
    def __init__(self, replay: UniformReplay, capacity: int, cuts: Sequence[int]) -> None:
        """`cuts` are the bytes at which the vector, and then each frame, ends.

        `replay` must drop its oldest transition once it holds `capacity`. Its observations are the
        vector and two numbers per frame, since one float32 cannot count past 2^24.
        """
        super().__init__(replay)
        self.capacity = capacity
        self.cuts = list(cuts)
        self.frames = Frames()
        self.held = np.zeros((capacity, 2, len(cuts) - 1), np.int64)  # each transition's frames
        self.added = 0

    def add(self, *transition: Any) -> None:
        observation, action, reward, next_observation, discount = transition
        held = self.held[self.added % self.capacity]
        dropped = []
        if self.added >= self.capacity:  # the oldest transition is overwritten
            dropped = held.ravel().tolist()
        observation = self.store(observation, held[0])
        next_observation = self.store(next_observation, held[1])
        self.replay.add(observation, action, reward, next_observation, discount)
        for number in dropped:
            self.frames.release(number)
        self.added += 1

    def extend(self, *columns: np.ndarray) -> None:
        for transition in zip(*columns, strict=True):  # the time goes on hashing each frame
            self.add(*transition)

    def store(self, row: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        vector, *frames, _ = np.split(row, self.cuts)
        numbers[:] = [self.frames.hold(frame.tobytes()) for frame in frames]
        floats = vector.view(np.float32)
        high, low = divmod(numbers, 2**16)
        return np.concatenate([floats, high, low], dtype=np.float32)

    def rebuild(self, stored: np.ndarray) -> np.ndarray:
        size = self.cuts[0] // 4
        frames = self.frames.frames
        halves = stored[:, size:].astype(np.int64).reshape(len(stored), 2, -1)
        numbers = halves[:, 0] * 2**16 + halves[:, 1]
        pieces = []
        for vector, own_numbers in zip(stored[:, :size], numbers.tolist(), strict=True):
            pieces.append(vector.tobytes())
            for number in own_numbers:
                pieces.append(frames[number])
        return np.frombuffer(bytearray().join(pieces), np.uint8).reshape(len(stored), -1)

    def sample(self, batch_size: int, progress: float = 0.0) -> Sample:
        return self.with_images(self.replay.sample(batch_size, progress))

    def gather(self, indices: np.ndarray, weights: np.ndarray) -> Sample:
        return self.with_images(self.replay.gather(indices, weights))

    def with_images(self, sample: Sample) -> Sample:
        return sample._replace(
            observations=self.rebuild(sample.observations),
            next_observations=self.rebuild(sample.next_observations),
        )

    def state(self) -> dict[str, Any]:
        return {
            "frames": self.frames.state(),
            "held": self.held[: self.added],
            "added": self.added,
            "replay": self.replay.state(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.replay.load_state(state["replay"])
        self.frames.load_state(state["frames"])
        self.added = state["added"]
        self.held[: self.added] = state["held"]
