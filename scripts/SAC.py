"""Plain SAC, for a number of episodes.

  python scripts/SAC.py -env Pendulum-v0 -ep 200 -info sac

-ep            training episodes (default: 100, unless -frames is given)
-lr            learning rate of actor, critics and temperature (default: 5e-4)
-t             rate at which the targets follow (default: 0.01)
--print_every  episodes between lines with their average return (default: 100)
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from scripts import classic
else:
    from . import classic

if __name__ == "__main__":
    sys.exit(classic.main(__doc__, {"episodes": 100}, classic.NAMES))
