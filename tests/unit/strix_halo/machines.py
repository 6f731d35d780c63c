"""Simulated Strix Halo hosts. The default is a fresh 128 GB one on Ubuntu 26.04."""

from typing import NamedTuple

import pytest

from ollama_deploy.errors import DeployError
from ollama_deploy.platforms.amdgpu.facts import BootRequest
from ollama_deploy.units import GIB, MIB
from tests.unit.deploy import builders

BIG = {"models": ["qwen3.5:122b-a10b"], "kv_cache_type": "q8_0"}
RAM_BYTES = int(124.9 * GIB)
LIMIT = "ttm.pages_limit=29360128"  # 112 GiB
TIMEOUT = "amdgpu.lockup_timeout=60000"
MESA = {"mesa-vulkan-drivers": "26.0.3-1", "vulkan-tools": "1.4.341-1"}
ACCOUNT = {"name": "ollama", "exists": True, "home": "/home/o", "groups": ["render", "video"]}


def vulkan_device(number, **keys):
    return f"GPU{number}:\n" + "".join(f"\t{key:<18} = {value}\n" for key, value in keys.items())


def radv(name="Radeon 8060S Graphics (RADV STRIX_HALO)", driver="DRIVER_ID_MESA_RADV"):
    return vulkan_device(0, vendorID="0x1002", deviceID="0x1586", deviceName=name, driverID=driver)


LLVMPIPE = vulkan_device(
    1,
    vendorID="0x10005",
    deviceID="0x0000",
    deviceName="llvmpipe (LLVM 19.1.7, 256 bits)",
    driverID="DRIVER_ID_MESA_LLVMPIPE",
)


def system(kernel="7.0.0-14-generic", version="26.04", id="ubuntu"):
    return builders.UBUNTU | {"kernel": kernel, "version": version, "id": id}


def strix(ram_bytes=RAM_BYTES, *, gtt_bytes=None, amd=None, boot=None, **changes):
    gtt_bytes = gtt_bytes or ram_bytes // 2
    facts = {
        "address": "0000:c5:00.0",
        "device": "1586",
        "vram_total_bytes": 512 * MIB,
        "gtt_total_bytes": gtt_bytes,
        "ttm_pages": gtt_bytes // 4096,
        "nodes": [{"gfx_target_version": 110501, "location_id": 0xC500}],
        "has_kfd": True,
        "has_render_node": True,
        "vulkan": radv() + LLVMPIPE,
        "boot": boot or {},
    }
    gpus = [{"address": "0000:c5:00.0", "vendor": "1002", "device": "1586"}]
    host = {"system": system(), "gpus": gpus, "amd": facts | (amd or {})}
    return builders.survey(ram_bytes, **host | changes)


def asked(*options, rebooted=True, command_line=(), **request):
    """The `boot` facts of a host on which an earlier run made this request."""
    return {
        "request": {"options": options, **request},
        "has_our_files": True,
        "awaiting_reboot": not rebooted,
        "command_line": command_line,
    }


def tuned(ram_bytes=RAM_BYTES, **changes):
    """After a run and its reboot."""
    done = {
        "boot": asked(LIMIT, TIMEOUT, command_line=[LIMIT, TIMEOUT]),
        "packages": MESA,
        "account": ACCOUNT,
    }
    return strix(ram_bytes, gtt_bytes=112 * GIB, **done | changes)


class Tasks(NamedTuple):
    """All that preparing a host would do."""

    packages: tuple = ()
    request: BootRequest | None = None
    reboot: bool = False
    stop: str | None = None


def tasks(host, **variables):
    platform = builders.deployment(host, **variables).platform
    boot = {key: value for key, value in platform.tasks.get("boot", {}).items() if key != "device"}
    request = BootRequest(**boot) if boot else None
    return Tasks(platform.packages, request, platform.reboot, platform.stop)


def notes(host, **variables):
    return "\n".join(builders.deployment(host, **variables).platform.notes)


def refusal(host, **variables):
    with pytest.raises(DeployError) as raised:
        builders.deployment(host, **variables)
    return "\n".join([str(raised.value), *getattr(raised.value, "notes", ())])
