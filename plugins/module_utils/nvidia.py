"""What NVIDIA's driver says of its cards, and how Docker is set up for them."""

import json
import re
import shutil
from pathlib import Path

from .machine import pci_devices
from .system import SYSTEM_PATH, Facts, HostError, attempt, excerpt, read_text

VENDOR = "10de"
NVSWITCH_CLASS = "0x0680"
BASIC_FIELDS = ("index", "uuid", "name", "driver_version", "memory.total")
OTHER_FIELDS = (
    "compute_cap",
    "memory.reserved",
    "memory.used",
    "memory.free",
    "mig.mode.current",
    "fabric.state",
)
SMI_SECONDS = 60  # eight idle cards can take most of this to wake
# WSL2 mounts Windows's driver here. An nvidia-smi from a Linux package does not work there.
WSL_SMI = Path("/usr/lib/wsl/lib/nvidia-smi")
WSL_DEVICE = Path("/dev/dxg")

DOCKER_CONFIG = Path("/etc/docker/daemon.json")
TOOLKIT_SOURCE = Path("/etc/apt/sources.list.d/ollama-deploy-nvidia.list")
TOOLKIT_KEY = Path("/etc/apt/keyrings/ollama-deploy-nvidia.asc")
NEW_DRIVER = Path("/run/ollama-deploy-new-driver")  # a reboot clears it


def nvidia_facts(gpus: list[Facts]) -> Facts | None:
    """A container, or WSL, may have a working nvidia-smi and no PCI device."""
    has_smi = shutil.which(_smi(), path=SYSTEM_PATH) is not None
    if not (has_smi or any(gpu["vendor"] == VENDOR for gpu in gpus)):
        return None
    switches = sum(device["vendor"] == VENDOR for device in pci_devices(NVSWITCH_CLASS))
    return {
        "smi": ask_smi() if has_smi else None,
        "kernel_driver": read_text("/proc/driver/nvidia/version").partition("\n")[0],
        "modules": re.findall(r"^(nvidia\w*|nouveau) ", read_text("/proc/modules"), re.MULTILINE),
        "switches": switches,
        "fabric_manager_runs": bool(switches) and _is_active("nvidia-fabricmanager"),
        "docker": _docker(),
        "wsl": WSL_SMI.exists() or WSL_DEVICE.exists(),
        "has_new_driver": NEW_DRIVER.exists(),
    }


def ask_smi() -> Facts:
    """Each card is a row of text by field. A field that this driver does not know is left out."""
    cards, complaint = _query("gpu", BASIC_FIELDS + OTHER_FIELDS)
    if not cards and not complaint.startswith("no answer"):
        cards, complaint = _query("gpu", BASIC_FIELDS)
        for field in OTHER_FIELDS if cards else ():
            _add_field(cards, field)
    if any(card.get("fabric.state") == "Completed" for card in cards):
        _add_field(cards, "fabric.status")
    in_use = any(card.get("memory.used") != "0" for card in cards)
    sliced = any(card.get("mig.mode.current") == "Enabled" for card in cards)
    return {
        "cards": cards,
        "complaint": complaint,
        "programs": _query("compute-apps", ("gpu_uuid", "pid", "used_memory"))[0] if in_use else [],
        "listing": attempt(_smi(), "-L", timeout=SMI_SECONDS).stdout if sliced else "",
    }


def docker_config() -> Facts:
    try:
        config = json.loads(read_text(DOCKER_CONFIG).strip() or "{}")
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise HostError(f"{DOCKER_CONFIG} is not a JSON object. Correct it.")
    return config


def _smi() -> str:
    return str(WSL_SMI) if WSL_SMI.exists() else "nvidia-smi"


def _query(kind: str, fields: tuple[str, ...]) -> tuple[list[dict[str, str]], str]:
    """The rows, and whatever else was printed: one failed card does not hide the others."""
    query = f"--query-{kind}={','.join(fields)}"
    output = attempt(_smi(), query, "--format=csv,noheader,nounits", timeout=SMI_SECONDS)
    rows, others = [], []
    for line in output.stdout.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if len(cells) == len(fields) and " " not in cells[0]:
            rows.append(dict(zip(fields, cells, strict=True)))
        else:
            others.append(line)
    return rows, excerpt("\n".join(others))


def _add_field(cards: list[dict[str, str]], field: str) -> None:
    answers = {row["index"]: row for row in _query("gpu", ("index", field))[0]}
    for card in cards:
        card.update(answers.get(card["index"], {}))


def _is_active(unit: str) -> bool:
    return attempt("systemctl", "is-active", "--quiet", unit).returncode == 0


def _docker() -> Facts:
    """Only what concerns the GPU: daemon.json may also hold a proxy's password."""
    try:
        config, damage = docker_config(), None
    except HostError as error:
        config, damage = {}, str(error)
    sources = [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]
    lines = "\n".join(read_text(file) for file in sources if file.suffix in (".list", ".sources"))
    # Asking a stopped Docker would start it.
    listed = attempt("docker", "ps", "--format={{.Names}}") if _is_active("docker") else None
    return {
        "toolkit": shutil.which("nvidia-ctk", path=SYSTEM_PATH) is not None,
        "toolkit_source": bool(re.search(r"^[^#\n]*libnvidia-container", lines, re.MULTILINE)),
        "config_damage": damage,
        "runtimes": list(config.get("runtimes") or ()),
        "exec_options": config.get("exec-opts") or [],
        "live_restore": bool(config.get("live-restore")),
        "containers": listed.stdout.split() if listed and listed.returncode == 0 else [],
    }
