"""`python -m tests.lab.strix_halo [DIR]` is `scripts/lab up` with a simulated Strix Halo."""

import sys
from pathlib import Path

from tests.lab import standing
from tests.lab.__main__ import DEFAULT_DIRECTORY, build_for_hosts
from tests.lab.strix_halo import HOST_OPTIONS, simulate

if __name__ == "__main__":
    directory = Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_DIRECTORY
    build_for_hosts()
    [host] = standing.up(directory, **HOST_OPTIONS)
    simulate(host)
    print(f"A simulated Strix Halo is up at {host.address}. Inventory: {directory / 'inventory'}")
