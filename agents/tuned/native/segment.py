"""Kernels in a row, as a table of calls that native code works through.

For several threads the row is cut into phases, within which no thread needs another's results.
A large kernel is shared out by its pieces, and the small ones all fall to the first thread.
"""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from ..memory import CACHE_LINE, Placement, aligned_bytes
from ..slot import Slot
from .compiler import Compiler, Target
from .expressions import POSITIONS
from .kernels import Loop, Product
from .loop_code import LoopWriter
from .product_code import ProductWriter
from .team import Team
from .vectors import Code

WORK_PER_SHARE = 60_000  # about a microsecond; less is not worth the meeting of threads
WORTH_SHARING = 12_000_000  # in a whole segment; below that, moving data between cores costs more
Call = tuple[int, int, int, int, int]  # function, arguments, first and last piece, scratch
_written: dict[object, Code] = {}


class Segment:
    def __init__(
        self, kernels: list[Loop], memory: Placement, compiler: Compiler, team: Team
    ) -> None:
        self.team, threads = team, team.threads
        codes = [_code(kernel, compiler.target) for kernel in kernels]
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
        if sum(kernel.work() for kernel in kernels) < WORTH_SHARING:
            counts = [1] * len(kernels)
        shares = [
            [call for index in phase for call in calls(index, share, counts[index])]
            for phase in _phases(kernels, counts, memory)
            for share in range(threads)
        ]
        if max(counts) == 1:  # it is for a helper, while this thread does something else
            shares.reverse()
        self.is_shared, self.working = max(counts) > 1, threads
        self.tables = [_table([[calls(i, 0, 1)[0] for i in range(len(codes))]]), _table(shares)]
        self.alone, self.shared = (table.ctypes.data for table in self.tables)
        self.phases = len(shares) // threads

    def run(self, meanwhile: Callable[[], None] | None = None) -> None:
        wants_help = self.working > 1 and (self.is_shared or meanwhile)
        if not (wants_help and self.team.run(self.shared, self.phases, self.working, meanwhile)):
            self.team.run_share(self.alone, 0)
            if meanwhile:
                meanwhile()


def _code(kernel: Loop, target: Target) -> Code:
    """Many kernels differ only in their addresses, and are written once."""
    places: dict[tuple[int, int], Slot] = {}

    def anywhere(slot: Slot) -> Slot:
        if slot.block == POSITIONS:
            return slot
        place = slot.block, slot.offset * slot.dtype.itemsize
        places.setdefault(place, slot)
        return Slot(list(places).index(place), slot.dtype, slot.shape, slot.strides, 0)

    general = kernel.with_slots(anywhere)
    key = target, general.describe()
    if key not in _written:
        is_product = isinstance(general, Product)
        writer = ProductWriter(general, target) if is_product else LoopWriter(general, target.lanes)  # type: ignore[arg-type]
        _written[key] = writer.code()
    slots = list(places.values())
    return _written[key]._replace(arguments=[slots[s.block] for s in _written[key].arguments])


def _phases(kernels: list[Loop], counts: list[int], memory: Placement) -> list[list[int]]:
    """Puts each kernel into the earliest phase that its predecessors allow.

    It goes by addresses, since memory that is reused must wait for its earlier readers too.
    """
    reads = [{memory.span(slot.block) for slot in kernel.reads()} for kernel in kernels]
    writes = [{memory.span(slot.block) for slot in kernel.writes()} for kernel in kernels]
    edges = sorted({edge for spans in reads + writes for span in spans for edge in span})

    def pieces(spans: set[tuple[int, int]]) -> list[int]:
        """The edges cut memory into pieces, each of which a span covers whole or not at all."""
        ranges = (range(bisect_left(edges, start), bisect_left(edges, end)) for start, end in spans)
        return [piece for own in ranges for piece in own]

    # For each piece: the earliest phase in which it may next be read, and next be written. The
    # first number is for a kernel on one thread, and the second for one that is shared out.
    may_read = np.zeros((len(edges), 2), int)
    may_write = np.zeros((len(edges), 2), int)
    phases: list[list[int]] = []
    for index, count in enumerate(counts):
        read, written, is_shared = pieces(reads[index]), pieces(writes[index]), int(count > 1)
        level = max(
            may_read[read, is_shared].max(initial=0), may_write[written, is_shared].max(initial=0)
        )
        after = [level + is_shared, level + 1]  # kernels on one thread follow within a phase
        may_read[written] = np.maximum(may_read[written], after)
        may_write[read + written] = np.maximum(may_write[read + written], after)
        if level == len(phases):
            phases.append([])
        phases[level].append(index)
    return phases


def _table(shares: list[list[Call]]) -> np.ndarray:
    """Where each share's calls start in the table, where the last one's end, and then the calls."""
    starts = len(shares) + 1 + 5 * np.cumsum([0, *map(len, shares)])
    return np.array(
        [*starts.tolist(), *(n for calls in shares for c in calls for n in c)], np.uint64
    )
