"""A sum tree for numpy: wide and shallow, so a whole batch needs only a few array calls.

Parents are recomputed from their children, never adjusted by differences, so sums cannot drift.
A second tree keeps the maxima. Needs no sibling file.
"""

import numpy as np

FANOUT = 16
LARGEST_TOP = 4096  # the top level is searched directly


class SumTree:
    def __init__(self, capacity: int) -> None:
        top = capacity
        depth = 0
        while top > LARGEST_TOP:
            top = -(-top // FANOUT)  # rounded up
            depth += 1
        # Leaves first. The children of node i are row i of the level below.
        self.sums = [np.zeros(top * FANOUT**level) for level in range(depth, -1, -1)]
        self.leaves = self.sums[0]
        self.maxima = [self.leaves] + [np.zeros_like(level) for level in self.sums[1:]]

    def total(self) -> float:
        return float(self.sums[-1].sum())

    def largest(self) -> float:
        return float(self.maxima[-1].max())

    def set(self, indices: np.ndarray, values: np.ndarray | float) -> None:
        """Sets the leaves and updates their ancestors. If an index repeats, its last value wins."""
        self.leaves[indices] = values
        for level in range(1, len(self.sums)):
            indices = indices // FANOUT
            children = _children(self.sums[level - 1], indices)
            self.sums[level][indices] = children.sum(axis=0)
            if level > 1:
                children = _children(self.maxima[level - 1], indices)
            self.maxima[level][indices] = children.max(axis=0)

    def mass_before(self, index: int) -> float:
        """Returns the sum of the leaves to the left of `index`."""
        mass = 0.0
        for level in self.sums[:-1]:
            mass += level[index - index % FANOUT : index].sum()
            index //= FANOUT
        return float(mass + self.sums[-1][:index].sum())

    def find(self, masses: np.ndarray) -> np.ndarray:
        """Returns the leaf at each of `masses`, with all leaves laid end to end.

        It never returns an empty leaf.
        """
        indices, masses = _locate(self.sums[-1], self.sums[-1].cumsum(), masses)
        for level in self.sums[-2::-1]:
            # The children of all nodes found, end to end, so that one search serves the batch.
            children = level.reshape(-1, FANOUT).take(indices, axis=0).ravel()
            ends = children.cumsum()
            starts = ends[::FANOUT] - children[::FANOUT]
            chosen, masses = _locate(children, ends, starts + masses)
            indices = indices[chosen // FANOUT] * FANOUT + chosen % FANOUT
        return indices


def _locate(
    sizes: np.ndarray, ends: np.ndarray, masses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the segment that each mass lies in, and how far inside."""
    # Rounding can carry a mass just outside [0, total), where the empty segments are.
    masses = np.minimum(np.maximum(masses, 0.0), ends[-1] * (1 - 1e-15))
    found = ends.searchsorted(masses, side="right")
    return found, masses - (ends[found] - sizes[found])


def _children(level: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Returns the children as `[FANOUT, parents]`, the layout that numpy reduces fastest."""
    return level.reshape(-1, FANOUT).take(parents, axis=0).T.copy()
