"""The memory, driver and Vulkan devices of AMD's GPUs."""

import re
from contextlib import suppress
from pathlib import Path

from .boot import boot_facts
from .machine import PCI_DEVICES
from .system import Facts, attempt, read_text

AMD, STRIX_HALO = "1002", "1586"
MODULES = Path("/sys/module")
KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
PAGE_POOL = Path("/sys/kernel/debug/ttm/page_pool")
PROCESSES = Path("/proc")
FILE_KEY = re.compile(r"^drm-([\w-]+):\s+(\S+)", re.MULTILINE)
NODE_PROPERTY = re.compile(
    r"^(gfx_target_version|domain|location_id|unique_id|simd_count|simd_per_cu) (\d+)", re.MULTILINE
)


def amd_facts(gpus: list[Facts], account: Facts) -> Facts | None:
    found = [gpu for gpu in gpus if (gpu["vendor"], gpu["device"]) == (AMD, STRIX_HALO)]
    return _facts_of(found[:1], account)[0] if found else None


def radeon_facts(gpus: list[Facts], account: Facts) -> list[Facts]:
    found = [gpu for gpu in gpus if gpu["vendor"] == AMD and gpu["device"] != STRIX_HALO]
    return _facts_of(found, account) if found else []


def _facts_of(gpus: list[Facts], account: Facts) -> list[Facts]:
    driver = {
        "ttm_pages": _number(MODULES / "ttm/parameters/pages_limit"),
        "amdttm_pages": _number(MODULES / "amdttm/parameters/pages_limit"),
        "pooled_pages": sum(_numbers(r"^total.*:\s+(\d+) of", read_text(PAGE_POOL))),
        "nodes": _compute_nodes(),
        "has_kfd": Path("/dev/kfd").exists(),
        "has_render_node": any(Path("/dev/dri").glob("renderD*")),
        "vulkan": _vulkan_summary(account) if account["exists"] else None,
        "boot": boot_facts(),
    }
    return [_device_facts(gpu) | driver for gpu in gpus]


def _device_facts(gpu: Facts) -> Facts:
    """Card numbers vary, so everything is read under the PCI device."""
    device = PCI_DEVICES / gpu["address"]
    return {
        "address": gpu["address"],
        "device": gpu["device"],
        "revision": read_text(device / "revision").strip().removeprefix("0x"),
        "driver": (device / "driver").resolve().name if (device / "driver").is_symlink() else "",
        "vram_total_bytes": _number(device / "mem_info_vram_total"),
        "vram_used_bytes": _number(device / "mem_info_vram_used") or 0,
        "vram_by_pid": _vram_by_pid(gpu["address"]),
        "gtt_total_bytes": _number(device / "mem_info_gtt_total"),
        "gtt_used_bytes": _number(device / "mem_info_gtt_used") or 0,
        "mes_version": _number(device / "fw_version/mes_fw_version"),
        "carve_out_options": read_text(device / "uma/carveout_options"),
    }


def _vram_by_pid(address: str) -> dict[str, int]:
    """The driver accounts by open file, and a process may have one file under several numbers."""
    found = {}
    for process in PROCESSES.glob("[0-9]*"):
        if read_text(process / "comm").strip() in ("ollama", "llama-server"):
            with suppress(OSError):  # It may end meanwhile.
                files = (dict(FILE_KEY.findall(read_text(f))) for f in process.glob("fdinfo/*"))
                clients = {f.get("client-id"): f for f in files if f.get("pdev") == address}
                kibibytes = sum(int(client.get("memory-vram", 0)) for client in clients.values())
                found[process.name] = kibibytes * 1024
    return found


def _compute_nodes() -> list[Facts]:
    """The processors have nodes too, with no target."""
    files = sorted(KFD_NODES.glob("*/properties"), key=lambda file: int(file.parent.name))
    pairs = (NODE_PROPERTY.findall(read_text(file)) for file in files)
    nodes = ({key: int(value) for key, value in found} for found in pairs)
    return [node for node in nodes if node.get("gfx_target_version")]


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
