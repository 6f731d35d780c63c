"""The systemd unit that runs the preloader."""

from pathlib import Path

from .layout import PRELOAD_PLAN, PRELOAD_PROGRAM, PRELOAD_UNIT
from .system import attempt, run

UNIT_FILE = Path("/etc/systemd/system", PRELOAD_UNIT)
_STARTS_AT_BOOT = UNIT_FILE.parent / "multi-user.target.wants" / PRELOAD_UNIT


def preloader_state() -> list[bool]:
    """Whether it starts at boot, and whether it runs."""
    is_known = _STARTS_AT_BOOT.is_symlink() or PRELOAD_PLAN.exists()
    is_active = is_known and attempt("systemctl", "is-active", PRELOAD_UNIT).returncode == 0
    return [_STARTS_AT_BOOT.is_symlink(), is_active]


def sync_preloader() -> None:
    """Run it if its files are there. `systemctl enable` would reload systemd, which can take the
    GPU from a container, and `disable` needs the unit's file."""
    if PRELOAD_PLAN.exists() and PRELOAD_PROGRAM.exists():
        if not _STARTS_AT_BOOT.is_symlink():
            _STARTS_AT_BOOT.symlink_to(UNIT_FILE)
        run("systemctl", "restart", PRELOAD_UNIT)
    elif any(preloader_state()):
        attempt("systemctl", "stop", PRELOAD_UNIT)
        _STARTS_AT_BOOT.unlink(missing_ok=True)
