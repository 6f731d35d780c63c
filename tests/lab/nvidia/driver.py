"""Put the simulated driver on a test host."""

from typing import Any

from tests.lab.host import Host
from tests.lab.nvidia import smi

STATE = "/usr/bin/nvidia-smi.json"
# Plain files stand in for the nodes. A test creates /run/driver-is-late to hold them back.
MODPROBE = """#!/bin/sh
# SIMULATED
[ ! -e /run/driver-is-late ] && touch /dev/nvidiactl /dev/nvidia-uvm
"""


def simulate_driver(host: Host, *cards: dict[str, Any]) -> None:
    host.write("/usr/bin/nvidia-smi", smi.SCRIPT.read_text(), mode=0o755)
    host.write(STATE, smi.state(*cards))
    host.write("/usr/bin/nvidia-modprobe", MODPROBE, mode=0o755)


def simulate_wsl(host: Host, *cards: dict[str, Any]) -> None:
    """Windows's driver: no PCI device, no kernel module, and nvidia-smi off the system's PATH."""
    host.write("/usr/lib/wsl/lib/nvidia-smi", smi.SCRIPT.read_text(), mode=0o755)
    host.write("/usr/lib/wsl/lib/nvidia-smi.json", smi.state(*cards))
    host.run("install -m 666 /dev/null /dev/dxg")
