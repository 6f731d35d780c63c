"""A Strix Halo's memory, driver and Vulkan devices."""

import re
from pathlib import Path

from .boot import boot_facts
from .machine import PCI_DEVICES
from .system import Facts, attempt, read_text

STRIX_HALO = ("1002", "1586")
MODULES = Path("/sys/module")
KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
PAGE_POOL = Path("/sys/kernel/debug/ttm/page_pool")


def amd_facts(gpus: list[Facts], account: Facts) -> Facts | None:
    """Card numbers vary, so everything is read under the PCI device."""
    found = [gpu["address"] for gpu in gpus if (gpu["vendor"], gpu["device"]) == STRIX_HALO]
    if not found:
        return None
    device = PCI_DEVICES / found[0]
    topology = "\n".join(map(read_text, KFD_NODES.glob("*/properties")))
    return {
        "address": found[0],
        "vram_total_bytes": _number(device / "mem_info_vram_total"),
        "vram_used_bytes": _number(device / "mem_info_vram_used") or 0,
        "gtt_total_bytes": _number(device / "mem_info_gtt_total"),
        "gtt_used_bytes": _number(device / "mem_info_gtt_used") or 0,
        "ttm_pages": _number(MODULES / "ttm/parameters/pages_limit"),
        "amdttm_pages": _number(MODULES / "amdttm/parameters/pages_limit"),
        "pooled_pages": sum(_numbers(r"^total.*:\s+(\d+) of", read_text(PAGE_POOL))),
        "mes_version": _number(device / "fw_version/mes_fw_version"),
        "carve_out_options": read_text(device / "uma/carveout_options"),
        "gfx_targets": _numbers(r"^gfx_target_version (\d+)", topology),
        "has_kfd": Path("/dev/kfd").exists(),
        "has_render_node": any(Path("/dev/dri").glob("renderD*")),
        "vulkan": _vulkan_summary(account) if account["exists"] else None,
        "boot": boot_facts(),
    }


def _number(path: Path) -> int | None:
    try:
        return int(read_text(path), 0)
    except ValueError:
        return None


def _numbers(pattern: str, text: str) -> list[int]:
    return sorted(map(int, re.findall(pattern, text, re.MULTILINE)))


def _vulkan_summary(account: Facts) -> str:
    """As the service's user: root would see a GPU that the server cannot open."""
    as_user = ("runuser", "--user", account["name"], "--")
    quiet = {"MESA_SHADER_CACHE_DISABLE": "true"}  # or Mesa creates a cache in the user's home
    return attempt(*as_user, "vulkaninfo", "--summary", env=quiet, timeout=30).stdout
