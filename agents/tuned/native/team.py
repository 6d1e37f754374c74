"""Threads that work through a table of calls together, in native code.

A phase has a share for each thread. A thread takes its own share first, which keeps its data in
its own cache, and then any that nobody has started. So a thread that is asleep, or has lost its
core, holds nobody up unless it is in the middle of a share. Waiting threads offer their core to
other programs, and go to sleep when no work has come for a millisecond or two.
"""

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache

from ..memory import aligned_bytes
from .compiler import Compiler

SPINS = 2000  # looks at the counters, before each further look first offers the core
PATIENCE = 30  # looks, before a thread takes another's share
IDLE = 6000  # looks without any work, before a helper sleeps

RUN_SHARE = """
define void @NAME(ptr %table, i64 %share) nounwind {
entry:
  %at = getelementptr i64, ptr %table, i64 %share
  %start = load i64, ptr %at
  %next_at = getelementptr i64, ptr %at, i64 1
  %end = load i64, ptr %next_at
  br label %test
test:
  %i = phi i64 [%start, %entry], [%later, %call]
  %more = icmp ult i64 %i, %end
  br i1 %more, label %call, label %done
call:
  %place = getelementptr i64, ptr %table, i64 %i
  %row = load {ptr, ptr, i64, i64, ptr}, ptr %place
  %function = extractvalue {ptr, ptr, i64, i64, ptr} %row, 0
  %arguments = extractvalue {ptr, ptr, i64, i64, ptr} %row, 1
  %first = extractvalue {ptr, ptr, i64, i64, ptr} %row, 2
  %last = extractvalue {ptr, ptr, i64, i64, ptr} %row, 3
  %scratch = extractvalue {ptr, ptr, i64, i64, ptr} %row, 4
  call void %function(ptr %arguments, i64 %first, i64 %last, ptr %scratch)
  %later = add i64 %i, 5
  br label %test
done:
  ret void
}"""

# The state has a line of 16 numbers for each of: the shares done; the job (the phase at which it
# ends, the one at which it began, its table, and the threads that are to work); and for each share,
# the phases claimed. The counters run on from job to job, so a late thread finds nothing stale.
WORK = """
define void @kernel(ptr %state, i64 %me, ptr %job, i64 %phases, ptr %offer) nounwind {
entry:
  %end_at = getelementptr i64, ptr %state, i64 16
  %begin_at = getelementptr i64, ptr %state, i64 17
  %table_at = getelementptr i64, ptr %state, i64 18
  %leads = icmp eq i64 %me, 0
  %posts = icmp ne ptr %job, null
  br i1 %posts, label %post, label %look
post:
  %now = load i64, ptr %end_at
  store i64 %now, ptr %begin_at
  store ptr %job, ptr %table_at
  %new_end = add i64 %now, %phases
  store atomic i64 %new_end, ptr %end_at release, align 8
  br i1 %leads, label %look, label %exit
look:
  %looks = phi i64 [0, %entry], [0, %post], [0, %run], [%next, %spin], [%next, %yield]
  %done = load atomic i64, ptr %state acquire, align 8
  %phase = udiv i64 %done, THREADS
  %end = load atomic i64, ptr %end_at acquire, align 8
  %busy = icmp ult i64 %phase, %end
  br i1 %busy, label %choose, label %idle
idle:
  %tired = icmp ugt i64 %looks, IDLE
  %leaves = or i1 %leads, %tired
  br i1 %leaves, label %exit, label %wait
choose:
  %steals = icmp ugt i64 %looks, PATIENCE
  %turn = select i1 %steals, i64 %looks, i64 0
  %sum = add i64 %me, %turn
  %share = urem i64 %sum, THREADS
  %line = add i64 %share, 2
  %claim_at = getelementptr [16 x i64], ptr %state, i64 %line
  %claimed = load atomic i64, ptr %claim_at monotonic, align 8
  %open = icmp eq i64 %claimed, %phase
  br i1 %open, label %claim, label %wait
claim:
  %following = add i64 %phase, 1
  %swap = cmpxchg ptr %claim_at, i64 %phase, i64 %following acq_rel monotonic
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %run, label %wait
run:
  %begin = load i64, ptr %begin_at
  %table = load ptr, ptr %table_at
  %within = sub i64 %phase, %begin
  %row = mul i64 %within, THREADS
  %index = add i64 %row, %share
  call void @share(ptr %table, i64 %index)
  %before = atomicrmw add ptr %state, i64 1 acq_rel
  br label %look
wait:
  %next = add i64 %looks, 1
  %working_at = getelementptr i64, ptr %state, i64 19
  %working = load atomic i64, ptr %working_at monotonic, align 8
  %spare = icmp sge i64 %me, %working
  br i1 %spare, label %exit, label %pause
pause:
  %long = icmp ugt i64 %looks, SPINS
  br i1 %long, label %yield, label %spin
spin:
  PAUSE
  br label %look
yield:
  call void %offer()
  br label %look
exit:
  ret void
}"""
PAUSES = {
    "x86": ("call void @llvm.x86.sse2.pause()", "declare void @llvm.x86.sse2.pause()"),
    "arm": ("call void @llvm.aarch64.hint(i32 1)", "declare void @llvm.aarch64.hint(i32)"),
}
POINTER, NUMBER = ctypes.c_void_p, ctypes.c_int64


class Team:
    def __init__(self, threads: int, compiler: Compiler) -> None:
        self.threads, self.busy = threads, threading.Lock()
        [address] = compiler.functions([RUN_SHARE.replace("NAME", "kernel")])
        self.run_share = ctypes.CFUNCTYPE(None, POINTER, NUMBER)(address)
        self.helpers: list[tuple[threading.Thread, threading.Lock]] = []
        if threads == 1:
            return
        pause, declaration = PAUSES["x86" if compiler.target.triple.startswith("x86") else "arm"]
        text = "\n".join(
            [WORK, RUN_SHARE.replace("void @NAME", "internal void @share"), declaration]
        )
        for name, value in dict(
            THREADS=threads, SPINS=SPINS, PATIENCE=PATIENCE, IDLE=IDLE, PAUSE=pause
        ).items():
            text = text.replace(name, str(value))
        [address] = compiler.functions([text])
        self.work = ctypes.CFUNCTYPE(None, POINTER, NUMBER, POINTER, NUMBER, POINTER)(address)
        offer = (
            ctypes.CDLL("kernel32").SwitchToThread
            if os.name == "nt"
            else ctypes.CDLL(None).sched_yield
        )
        self.offer = ctypes.cast(offer, POINTER).value
        self.memory = aligned_bytes(128 * (2 + threads))
        self.numbers = self.memory.view("int64")
        self.state, self.closing = self.memory.ctypes.data, False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget_helpers)

    def forget_helpers(self) -> None:
        """A forked process has none of them."""
        self.helpers, self.busy, self.memory[:] = [], threading.Lock(), 0

    def run(
        self, table: int, phases: int, working: int, meanwhile: Callable[[], None] | None = None
    ) -> bool:
        """This thread calls `meanwhile` before it joins in. False if the team is taken."""
        if not self.busy.acquire(blocking=False):
            return False
        try:
            if not self.helpers:
                self.start_helpers()
            self.wake(working)
            if meanwhile is None:
                self.work(self.state, 0, table, phases, self.offer)
                return True
            try:
                self.work(self.state, -1, table, phases, self.offer)  # only posts the job
                meanwhile()
            finally:
                self.work(self.state, 0, None, 0, self.offer)
        finally:
            self.busy.release()
        return True

    def start_helpers(self) -> None:
        for index in range(1, self.threads):
            gate = threading.Lock()
            thread = threading.Thread(target=self.help, args=(index, gate), daemon=True)
            self.helpers.append((thread, gate))
            thread.start()
        atexit.register(self.close)

    def wake(self, working: int) -> None:
        """Enough helpers for so many threads to be `working`. The others go to sleep."""
        self.numbers[19] = working
        for _, gate in self.helpers[: working - 1]:
            if gate.locked():
                gate.release()

    def help(self, index: int, gate: threading.Lock) -> None:
        while not self.closing and gate.acquire():
            self.work(self.state, index, None, 0, self.offer)

    def close(self) -> None:
        """Before the interpreter frees the code that they run."""
        self.closing = True
        for thread, _ in self.helpers:
            self.wake(self.threads)
            thread.join(1)


@cache
def team_of(threads: int, compiler: Compiler) -> Team:
    return Team(threads, compiler)
