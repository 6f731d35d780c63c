"""Install the distribution's HAProxy, and keep its own service from starting."""

import re
from contextlib import suppress
from pathlib import Path

from .haproxy import BINARY
from .jobs import Job
from .packages import install_packages
from .stored import StoredFile
from .system import attempt, run, write_file

THEIR_UNIT = "haproxy.service"
# Exists if a run installed the package. `owed` are the options of a `systemctl` still to be run.
INSTALLED_BY_US = StoredFile(Path("/var/lib/ollama-deploy-haproxy.json"), {"owed?": [str]})
# While it exists, a request to start the unit succeeds and does nothing.
_HOLD = Path(f"/run/systemd/system/{THEIR_UNIT}.d/ollama-deploy.conf")


def haproxy_version() -> str | None:
    found = re.search(r"version (\d[\d.]*\d)", attempt(BINARY, "-v").stdout)
    return found[1] if found else None


def ensure_haproxy(job: Job, wait_seconds: int) -> None:
    """An HAProxy that is there already is used as it is."""
    owed = INSTALLED_BY_US.read().get("owed")
    if BINARY.exists() and owed is None:
        return
    if job.check_mode:
        job.will("install haproxy")
        return
    if owed is None:
        INSTALLED_BY_US.write({"owed": (owed := _way_back())})
    if attempt("systemctl", "is-active", "--quiet", THEIR_UNIT).returncode:
        write_file(_HOLD, f"[Unit]\nConditionPathExists=!{_HOLD}\n")
    try:
        install_packages(job, ["haproxy"], wait_seconds)
    finally:
        _HOLD.unlink(missing_ok=True)
        with suppress(OSError):  # It is gone, or holds the user's own files.
            _HOLD.parent.rmdir()
        run("systemctl", "daemon-reload")
        if not BINARY.exists():  # If the user installs it now, it is theirs.
            INSTALLED_BY_US.path.unlink()
    if owed and job.will(f"leave the package's own {THEIR_UNIT} disabled"):
        run("systemctl", *owed, THEIR_UNIT)
    INSTALLED_BY_US.write({})


def disown_haproxy(job: Job) -> None:
    """The package stays, as other programs may rely on it by now."""
    if INSTALLED_BY_US.path.exists():
        job.notes.append(
            "The package haproxy, which a run installed, stays. If nothing else uses it, remove it "
            "with `apt-get purge haproxy`."
        )
        if not job.check_mode:
            INSTALLED_BY_US.path.unlink()


def _way_back() -> list[str]:
    """The package enables its unit, and that may be the name of one for the user's own build."""
    state = run("systemctl", "show", "--value", "--property=UnitFileState", THEIR_UNIT).strip()
    if state in ("", "generated"):  # the latter from the init script of a removed package
        return ["disable", "--now"]
    return ["disable"] if state == "disabled" else []
