"""Simulated hosts with AMD GPUs other than the Strix Halo."""

from ollama_deploy.units import GIB, MIB
from tests.unit.deploy import builders
from tests.unit.strix_halo.machines import ACCOUNT, MESA, system, vulkan_device

RADV = "DRIVER_ID_MESA_RADV"


def gpu(bus, device, vram_bytes, target, units, revision="c1", unique_id=0, **facts):
    node = {"gfx_target_version": target, "location_id": bus << 8, "simd_count": 2 * units}
    return {
        "address": f"0000:{bus:02x}:00.0",
        "device": device,
        "revision": revision,
        "driver": "amdgpu",
        "vram_total_bytes": vram_bytes,
        "gtt_total_bytes": 31 * GIB,
        "node": node | {"unique_id": unique_id},
    } | facts


def xtx(bus=3, **facts):
    return gpu(bus, "744c", 24560 * MIB, 110000, 96, **{"revision": "c8"} | facts)


def stopped(card, driver=""):
    return card | {"driver": driver, "gtt_total_bytes": None, "node": None}


RX_6700_XT = gpu(9, "73df", 12272 * MIB, 100301, 40)
TINY = gpu(0x12, "164e", 512 * MIB, 100306, 2)
R780M = gpu(0xC4, "15bf", 512 * MIB, 110003, 12)
R890M = gpu(0xC4, "150e", 512 * MIB, 110500, 16)


def host(*gpus, ram_bytes=62 * GIB, beside=None, **changes):
    """With Mesa and the service's user. `beside` is a survey of the same host's other GPUs."""
    beside = beside or builders.survey(ram_bytes, system=system())
    listed = (
        vulkan_device(0, vendorID="0x1002", deviceID=f"0x{g['device']}", driverID=RADV)
        for g in gpus
    )
    driver = {
        "nodes": [g["node"] for g in gpus if g["node"]] + (beside.amd or {}).get("nodes", []),
        "has_kfd": True,
        "has_render_node": True,
        "vulkan": "".join(listed),
    }
    pci = [{"address": g["address"], "vendor": "1002", "device": g["device"]} for g in gpus]
    facts = {
        "gpus": [*pci, *beside.gpus],
        "radeon": [driver | {key: g[key] for key in g.keys() - {"node"}} for g in gpus],
        "amd": beside.amd and beside.amd | {"nodes": driver["nodes"]},
        "packages": MESA,
        "account": ACCOUNT,
    }
    return builders.survey(**dict(beside) | facts | changes)
