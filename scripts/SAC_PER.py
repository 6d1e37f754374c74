"""SAC with prioritized experience replay, for a number of episodes.

  python scripts/SAC_PER.py -env Pendulum-v0 -ep 200 -info sac_per

-ep            training episodes (default: 100, unless -frames is given)
-lr            learning rate of actor, critics and temperature (default: 5e-4)
-t             rate at which the targets follow (default: 0.01)
--print_every  episodes between lines with their average return (default: 100)
-bs            rows that replay holds (default: 1e6); not the batch, as it is in run.py
-bsize         rows per update (default: 256)
-ls            units per hidden layer (default: 256)
-wd            L2 penalty on the critics (default: 0)
-device        cpu, cuda or cuda:N (default: cpu)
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
    sys.exit(classic.main(__doc__, {"per": 1, "episodes": 100}, classic.PER_NAMES))
