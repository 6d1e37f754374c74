"""Shows a run's progress, as a bar in a terminal and as plain lines in a pipe."""

import sys
import time

from tqdm import tqdm

from ..log import console, is_quiet, say

QUIET_SECONDS = 60  # in a pipe, the longest time without a line
BAR = "{percentage:3.0f}%|{bar}| {n}/{total} [{rate_noinv_fmt}, {remaining} left{postfix}]"

console.around_lines = tqdm.external_write_mode


class Progress:
    def __init__(self, frames: int, total: int) -> None:
        self.total = total
        self.latest = ""
        self.last_line = (frames, time.perf_counter())
        is_terminal = hasattr(sys.stdout, "isatty") and sys.stdout.isatty()
        self.bar = tqdm(
            total=total, initial=min(frames, total), unit=" frames", bar_format=BAR, leave=False,
            file=sys.stdout, disable=is_quiet() or not is_terminal, dynamic_ncols=True,
            smoothing=0.3, miniters=1,
        )  # fmt: skip

    def advance(self, frames: int, total: int) -> None:
        self.total = self.bar.total = total
        if not self.bar.disable:
            self.bar.update(min(frames, self.total) - self.bar.n)
        elif time.perf_counter() - self.last_line[1] > QUIET_SECONDS:
            self.line(frames)

    def evaluated(self, frames: int, mean: float, std: float, facts: dict[str, float]) -> None:
        self.latest = f"return {mean:.2f} ± {std:.2f}"
        if "length" in facts:
            self.latest += f"  length {facts['length']:.0f}"
        if "success" in facts:
            self.latest += f"  success {facts['success']:.0%}"
        self.bar.set_postfix_str(f"return {mean:.1f}")
        self.line(frames)

    def line(self, frames: int) -> None:
        before, then = self.last_line
        now = time.perf_counter()
        parts = [f"frame {frames:>{len(str(self.total))}}/{self.total}", self.latest]
        if frames > before:
            rate = (frames - before) / (now - then)
            left = tqdm.format_interval(max(self.total - frames, 0) / rate)
            parts.append(f"{rate:.0f} frames/s  {left} left")
        say("  ".join(filter(None, parts)))
        self.last_line = (frames, now)

    def close(self) -> None:
        self.bar.close()
