"""Kernels in a row, as a table of calls that native code works through.

For several threads the row is cut into phases, within which no thread needs another's results.
A large kernel is shared out by its pieces, and the small ones all fall to the first thread.
"""

import numpy as np

from ..memory import CACHE_LINE, Memory, aligned_bytes
from .compiler import Compiler
from .kernels import Loop, Product
from .loop_code import LoopWriter
from .product_code import ProductWriter
from .team import Team
from .vectors import Code

WORK_PER_SHARE = 60_000  # about a microsecond; less is not worth the meeting of threads
Call = tuple[int, int, int, int, int]  # function, arguments, first and last piece, scratch


class Stretch:
    def __init__(self, kernels: list[Loop], memory: Memory, compiler: Compiler, team: Team) -> None:
        self.team, threads = team, team.threads
        codes = [_code(kernel, compiler) for kernel in kernels]
        functions = compiler.functions([code.text for code in codes])
        self.arguments = [np.array([*map(memory.address, c.arguments)], np.uint64) for c in codes]
        room = max(code.scratch for code in codes) + 2 * CACHE_LINE
        self.scratch = aligned_bytes(threads * room)

        def calls(index: int, share: int, shares: int) -> list[Call]:
            code, arguments = codes[index], self.arguments[index].ctypes.data
            each = code.pieces // (code.rounds if shares > 1 else 1)
            first, last = (each * end // shares for end in (share, share + 1))
            scratch = self.scratch.ctypes.data + share * (room - room % CACHE_LINE)
            starts = range(0, code.pieces, each) if share < shares else []
            return [(functions[index], arguments, s + first, s + last, scratch) for s in starts]

        counts = [
            max(1, min(threads, code.pieces // code.rounds, kernel.work() // WORK_PER_SHARE))
            for kernel, code in zip(kernels, codes, strict=True)
        ]
        shares = [
            [call for index in phase for call in calls(index, share, counts[index])]
            for phase in _phases(kernels, counts, memory)
            for share in range(threads)
        ]
        self.is_shared = self.together = max(counts) > 1
        self.tables = [_table([[calls(i, 0, 1)[0] for i in range(len(codes))]]), _table(shares)]
        self.alone, self.shared = (table.ctypes.data for table in self.tables)
        self.phases = len(shares) // threads

    def run(self) -> None:
        if not (self.together and self.team.run(self.shared, self.phases)):
            self.team.run_share(self.alone, 0)


def _code(kernel: Loop, compiler: Compiler) -> Code:
    if isinstance(kernel, Product):
        return ProductWriter(kernel, compiler.target).code()
    return LoopWriter(kernel, compiler.target.lanes).code()


def _phases(kernels: list[Loop], counts: list[int], memory: Memory) -> list[list[int]]:
    """By the blocks' places, since one that is reused must wait for its earlier readers too."""
    reads = [{memory.place(slot.block) for slot in kernel.reads()} for kernel in kernels]
    writes = [{memory.place(slot.block) for slot in kernel.writes()} for kernel in kernels]
    phases: list[list[int]] = []
    for new in range(len(kernels)):
        # It goes into the earliest phase that its predecessors allow.
        level = 0
        for number, phase in enumerate(phases):
            for old in phase:
                if writes[new] & (reads[old] | writes[old]) or reads[new] & writes[old]:
                    level = max(level, number + (max(counts[old], counts[new]) > 1))
        phases += [[]] * (level == len(phases))
        phases[level].append(new)
    return phases


def _table(shares: list[list[Call]]) -> np.ndarray:
    """Where each share's calls start in the table, where the last one's end, and then the calls."""
    starts = len(shares) + 1 + 5 * np.cumsum([0, *map(len, shares)])
    return np.array(
        [*starts.tolist(), *(n for calls in shares for c in calls for n in c)], np.uint64
    )
