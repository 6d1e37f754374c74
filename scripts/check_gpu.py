"""Checks learning, resuming and exporting on a GPU.

    python scripts/check_gpu.py [CASE ...] [--device cuda]

Each case has a process of its own, since one CUDA error breaks all that follows it. The check takes
a few minutes, writes to a temporary folder, reports every failure, and then exits with 1.
"""

import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from agents import command
from agents.config import flags, values
from agents.config.capacity import usable_cores
from scripts.gpu.cases import CASES, Trial

LONGEST = 400  # seconds of one case


def check_here(name: str, device: str) -> bool:
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(CASES[name], device, Path(folder))
        for step in (trial.resumes, trial.learns):
            try:
                for holds, finding in step():
                    print(f"{'ok' if holds else 'FAILED':<7}{name}: {finding}", flush=True)
                    passed &= holds
            except Exception:
                print(f"FAILED {name}: {traceback.format_exc()}", flush=True)
                passed = False
    return passed


def check_in_a_process(name: str, device: str) -> bool:
    words = [sys.executable, __file__, name, "--device", device]
    try:
        return subprocess.run(words, timeout=LONGEST, check=False).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"FAILED {name}: it has not ended after {LONGEST} s", flush=True)
        return False


def check(argv: list[str]) -> int:
    parser = flags.ScriptParser("check_gpu.py [CASE ...] [flags]", str(__doc__))
    parser.add("cases", parse=values.choice(*CASES), nargs="*", help=f"of {', '.join(CASES)}")
    parser.add("--device", parse=values.device, default="cuda", help="cuda, cuda:N or mps")
    args = parser.only(argv)
    if len(args.cases) == 1:
        return 0 if check_here(args.cases[0], args.device) else 1
    names = args.cases or list(CASES)
    with ThreadPoolExecutor(usable_cores()) as pool:
        passed = pool.map(partial(check_in_a_process, device=args.device), names)
        failed = [name for name, has_passed in zip(names, passed, strict=True) if not has_passed]
    print(f"FAILED: {', '.join(failed)}" if failed else "All cases passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(command.exit_status(partial(check, sys.argv[1:])))
