"""A simulated RX 7900 XTX beside a desktop Ryzen's own GPU: the kernel's files, and no GPU.

A plan for it sets OLLAMA_IGPU_ENABLE=0, so a Vulkan device put behind it must say it is discrete.
"""

from pathlib import Path

from tests.lab.host import Host

HOST_OPTIONS = {"capabilities": ["SYS_ADMIN"]}  # to mount files over parts of its own /sys
CARD, INTEGRATED = "0000:03:00.0", "0000:12:00.0"


def simulate(host: Host, vram_bytes: int = 24560 * 2**20, used_bytes: int = 0) -> None:
    """For a host that was started with HOST_OPTIONS. It lasts until the host is restarted."""
    folder = Path(__file__).parent
    host.write("/usr/local/bin/vulkaninfo", (folder / "vulkaninfo").read_text(), mode=0o755)
    figures = f"card={CARD} integrated={INTEGRATED} vram={vram_bytes} used={used_bytes}"
    host.run(f"{figures}\n{(folder / 'simulated-driver').read_text()}")
