"""What the kernel was started with, what its next start will get, and who asked for it."""

import re
import shutil
from pathlib import Path

from .jobs import Job
from .layout import STATE_DIR
from .machine import PCI_DEVICES
from .stored import BOOT_SHAPE, StoredFile
from .system import SYSTEM_PATH, Facts, HostError, read_text, run, write_file

GRUB_DEFAULTS = Path("/etc/default/grub")
# Read last, because cloud images and installers assign the variable whole in files of their own.
GRUB_DROP_IN = Path("/etc/default/grub.d/zz-ollama-deploy.cfg")
MODPROBE_DIR = Path("/etc/modprobe.d")
COMMAND_LINE = Path("/proc/cmdline")
# Written last, so it marks a request that was made in full.
REQUEST = StoredFile(STATE_DIR / "boot.json", BOOT_SHAPE)
AWAITING_REBOOT = Path("/run/ollama-deploy-reboot")  # /run is empty after a boot
UPDATE_GRUB_SECONDS = 600  # os-prober mounts every partition

GPU_OPTION = re.compile(
    r'\b(amdgpu\.(?:gttsize|lockup[_-]timeout)|(?:amd)?ttm\.pages[_-]limit)="?(-?\w+(?:,-?\w+)*)'
)


def drop_in_text(options: list[str]) -> str:
    """This variable ends the kernel's command line, and the last of a name wins there."""
    if not options:
        return ""
    return (
        "# Managed by ollama-deploy. The next run undoes any edit here.\n"
        f'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT {" ".join(options)}"\n'
    )


def boot_facts() -> Facts:
    """A request stands only while the drop-in still carries it."""
    request = REQUEST.read()
    is_intact = read_text(GRUB_DROP_IN) == drop_in_text(request.get("options", []))
    return {
        "command_line": read_text(COMMAND_LINE).split(),
        "has_grub": shutil.which("update-grub", path=SYSTEM_PATH) is not None,
        "hand_set": _hand_set(),
        "request": request if request and is_intact else None,
        "has_our_files": GRUB_DROP_IN.exists() or REQUEST.path.exists(),
        "awaiting_reboot": AWAITING_REBOOT.exists(),
    }


def request_boot(
    job: Job,
    options: list[str],
    carve_out: int | None = None,
    kernel: str | None = None,
    device: str = "",
) -> None:
    """Ask once for what the next boot should bring, or with nothing to ask, withdraw the request.

    It is recorded, so that a survey can tell one that awaits a reboot from one that went unmet.
    """
    nothing: Facts = {"options": [], "carve_out": None, "kernel": None}
    wanted = {"options": options, "carve_out": carve_out, "kernel": kernel}
    recorded = REQUEST.read() or nothing
    before, after = read_text(GRUB_DROP_IN), drop_in_text(options)
    if recorded == wanted and before == after:
        return
    headers = dict.fromkeys(("before_header", "after_header"), str(GRUB_DROP_IN))
    job.diffs.append({"before": before, "after": after, **headers})
    if job.will("change the options of the next boot"):
        AWAITING_REBOOT.touch()
        if before != after or recorded["options"] != options:
            _update_grub(before, after)
        if carve_out not in (None, recorded["carve_out"]):
            _set_carve_out(device, carve_out)
        if wanted == nothing:
            REQUEST.path.unlink(missing_ok=True)
            AWAITING_REBOOT.unlink()
        else:
            REQUEST.write(wanted)


def _update_grub(before: str, after: str) -> None:
    def write_drop_in(text: str) -> None:
        if text:
            write_file(GRUB_DROP_IN, text)
        else:
            GRUB_DROP_IN.unlink(missing_ok=True)

    write_drop_in(after)
    try:
        run("update-grub", timeout=UPDATE_GRUB_SECONDS)
    except HostError as error:
        write_drop_in(before)
        raise HostError(f"{error} The boot options are as they were.") from error


def _set_carve_out(device: str, index: int | None) -> None:
    try:
        (PCI_DEVICES / device / "uma/carveout").write_text(f"{index}\n")
    except OSError as error:
        raise HostError(
            f"The firmware refused the carve-out ({error}). Set UMA Frame Buffer Size in the BIOS "
            "instead, and leave ollama_uma_carve_out out."
        ) from error


def _hand_set() -> list[Facts]:
    """Other people's GPU options, weakest first. The files are searched, never run."""
    texts = {path: _as_boot_options(path) for path in sorted(MODPROBE_DIR.glob("*.conf"))}
    for path in (GRUB_DEFAULTS, *sorted(GRUB_DROP_IN.parent.glob("*.cfg"))):
        if path != GRUB_DROP_IN:
            texts[path] = _uncommented(path)
    return [
        {"file": str(path), "name": name.replace("-", "_"), "value": value}
        for path, text in texts.items()
        for name, value in GPU_OPTION.findall(text)
    ]


def _as_boot_options(modprobe_file: Path) -> str:
    lines = re.findall(r"^\s*options\s+(\S+)(.*)", _uncommented(modprobe_file), re.MULTILINE)
    return " ".join(f"{module}.{option}" for module, rest in lines for option in rest.split())


def _uncommented(path: Path) -> str:
    return re.sub(r"(^|\s)#.*", r"\1", read_text(path)).replace("\\\n", " ")
