"""What the kernel was started with, what its next start will get, and who asked for it."""

import re
import shutil
from pathlib import Path

from .layout import STATE_DIR
from .system import SYSTEM_PATH, Facts, read_json, read_text

GRUB_DEFAULTS = Path("/etc/default/grub")
# Read last, because cloud images and installers assign the variable whole in files of their own.
GRUB_DROP_IN = Path("/etc/default/grub.d/zz-ollama-deploy.cfg")
MODPROBE_DIR = Path("/etc/modprobe.d")
COMMAND_LINE = Path("/proc/cmdline")
REQUEST = STATE_DIR / "boot.json"  # written last, so it marks a request that was made in full
AWAITING_REBOOT = Path("/run/ollama-deploy-reboot")  # /run is empty after a boot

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


def standing_request() -> Facts | None:
    """None if there is none, or if the drop-in no longer carries it."""
    request = read_json(REQUEST)
    is_intact = read_text(GRUB_DROP_IN) == drop_in_text(request.get("options", []))
    return request if request and is_intact else None


def boot_facts() -> Facts:
    return {
        "command_line": read_text(COMMAND_LINE).split(),
        "has_grub": shutil.which("update-grub", path=SYSTEM_PATH) is not None,
        "hand_set": _hand_set(),
        "request": standing_request(),
        "has_our_files": GRUB_DROP_IN.exists() or REQUEST.exists(),
        "awaiting_reboot": AWAITING_REBOOT.exists(),
    }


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
