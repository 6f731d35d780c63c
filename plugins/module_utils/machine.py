"""The operating system, memory, packages and devices of a host."""

import platform
import pwd
import re
import shutil
from pathlib import Path

from .holders import SNAP_DOCKER
from .system import SYSTEM_PATH, Facts, attempt, read_text

PACKAGES_OF_INTEREST = re.compile(
    r"nftables|e2fsprogs|docker.*|mesa-vulkan-drivers|vulkan-tools"
    r"|amdvlk|amdgpu.*|linux-(firmware|generic|oem).*|(lib)?nvidia-.*|ubuntu-drivers-common"
    r"|firmware-amd-graphics|linux-modules-nvidia-.*"
)
PCI_DEVICES = Path("/sys/bus/pci/devices")
ARC_STATS = Path("/proc/spl/kstat/zfs/arcstats")
DISPLAY_CLASS = "0x03"
CAP_SYS_ADMIN = 1 << 21


def operating_system() -> Facts:
    pairs = re.findall(r"^(\w+)=[\"']?(.*?)[\"']?$", read_text("/etc/os-release"), re.MULTILINE)
    release = dict(pairs)
    capabilities = re.search(r"^CapEff:\s+(\w+)", read_text("/proc/1/status"), re.MULTILINE)
    return {
        "id": release.get("ID", platform.system().lower()),
        "version": release.get("VERSION_ID", ""),
        "name": release.get("PRETTY_NAME", platform.system()),
        "kernel": read_text("/proc/sys/kernel/osrelease").strip() or platform.release(),
        "architecture": platform.machine(),
        "systemd": Path("/run/systemd/system").is_dir(),
        "init_is_admin": bool(capabilities and int(capabilities[1], 16) & CAP_SYS_ADMIN),
    }


def memory() -> Facts:
    """A container's limit counts as its RAM."""
    text = read_text("/proc/meminfo")
    rows = re.findall(r"^(\w+):\s+(\d+) kB", text, re.MULTILINE)
    meminfo = {key: int(kibibytes) * 1024 for key, kibibytes in rows}
    total, available = meminfo.get("MemTotal", 0), meminfo.get("MemAvailable", 0)
    for folder, limit_file, used_key in (
        ("/sys/fs/cgroup", "memory.max", "anon"),
        ("/sys/fs/cgroup", "memory.high", "anon"),
        ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
    ):
        limit = read_text(f"{folder}/{limit_file}").strip()
        if limit.isdigit() and int(limit) < total:
            used = re.search(rf"^{used_key} (\d+)", read_text(f"{folder}/memory.stat"), re.M)
            total = int(limit)
            available = min(available, total - int(used[1] if used else 0))
    return {
        "total_bytes": total,
        "available_bytes": available,
        "cma_free_bytes": meminfo.get("CmaFree", 0),
        "set_aside": set_aside(text, read_text(ARC_STATS)),
    }


def set_aside(meminfo: str, arc_stats: str) -> list[Facts]:
    """RAM that the kernel keeps for one use, with how much of it MemAvailable lacks already."""

    def number(key: str, text: str) -> int:
        found = re.search(rf"^{key}\b.*?(\d+)( kB)?$", text, re.MULTILINE)
        return int(found[1]) * (1024 if found[2] else 1) if found else 0

    usual_pages = number("HugePages_Total", meminfo) * number("Hugepagesize", meminfo)
    huge = max(number("Hugetlb", meminfo), usual_pages)
    pools = {
        "huge pages (vm.nr_hugepages)": (huge, huge),
        "the ZFS cache (zfs_arc_min)": (number("c_min", arc_stats), number("size", arc_stats)),
    }
    return [
        {"use": use, "size_bytes": size, "taken_bytes": taken}
        for use, (size, taken) in pools.items()
        if size
    ]


def installed_packages() -> dict[str, str]:
    listed = attempt("dpkg-query", "--show", "-f", "${db:Status-Status} ${Package} ${Version}\n")
    return dict(re.findall(r"^installed (\S+) (\S+)", listed.stdout, re.MULTILINE))


def packages_of_interest() -> dict[str, str]:
    return {k: v for k, v in installed_packages().items() if PACKAGES_OF_INTEREST.fullmatch(k)}


def pci_devices(device_class: str) -> list[Facts]:
    """Every device of the class, whether or not a driver has claimed it."""
    return [
        {
            "address": device.name,
            "vendor": read_text(device / "vendor").strip().removeprefix("0x"),
            "device": read_text(device / "device").strip().removeprefix("0x"),
        }
        for device in sorted(PCI_DEVICES.glob("*"))
        if read_text(device / "class").startswith(device_class)
    ]


def login_homes() -> list[str]:
    people = (user for user in pwd.getpwall() if not user.pw_shell.endswith(("nologin", "false")))
    return sorted({user.pw_dir for user in people if user.pw_uid == 0 or user.pw_uid >= 1000})


def unmounted() -> list[str]:
    """Mount points that /etc/fstab promises and that are bare folders now."""
    listed = attempt("findmnt", "--fstab", "--list", "--noheadings", "--output=TARGET")
    targets = (line for line in listed.stdout.splitlines() if line.startswith("/"))
    return [target for target in targets if attempt("mountpoint", "-q", target).returncode != 0]


def docker() -> Facts:
    installed = shutil.which("docker", path=SYSTEM_PATH) is not None
    return {
        "installed": installed,
        "snap": SNAP_DOCKER.exists(),
        "compose": installed and attempt("docker", "compose", "version").returncode == 0,
    }
