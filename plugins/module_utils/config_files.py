"""Bring the server's configuration files to the text that the core rendered."""

import re
import stat
from collections.abc import Callable
from pathlib import Path

from .jobs import Job
from .layout import RUN_DIR
from .system import Facts, HostError, attempt, excerpt, read_text, write_file

# Someone may have added a secret by hand to a file that has none from us.
SECRET = re.compile(r":\S+@|KEY|TOKEN|SECRET|PASS|AUTH|Bearer")


def write_files(job: Job, files: list[Facts], before_change: Callable[[], None]) -> bool:
    """A file without text is removed. Returns whether one that the server reads has changed."""
    needs_restart = False
    for file in files:
        path, text, mode = Path(file["path"]), file["text"], 0o600 if file["secret"] else 0o644
        before = read_text(path) if path.exists() else None
        if before == text and (text is None or _owner_and_mode(path) == (0, mode)):
            continue
        needs_restart |= file["restarts"]
        hidden = file["secret"] or SECRET.search(before or "")
        job.diffs.append(
            {"prepared": f"{path} changes. It may hold secrets, so its text is not shown."}
            if hidden
            else {"before": before or "", "after": text or ""}
            | dict.fromkeys(("before_header", "after_header"), str(path))
        )
        if not job.will(f"{'remove' if text is None else 'write'} {path}"):
            continue
        if text and file["check"]:
            _require_accepted(path, text, file["check"])
        before_change()
        if text is None:
            path.unlink()
        else:
            write_file(path, text, mode)
    return needs_restart


def _owner_and_mode(path: Path) -> tuple[int, int]:
    return path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)


def _require_accepted(path: Path, text: str, check: Facts) -> None:
    write_file(draft := RUN_DIR / path.name, text)
    checked = attempt(*check["command"], draft)
    draft.unlink()
    if checked.returncode == 127:
        raise HostError(
            f"{check['command'][0]} is not installed, and {path} needs it. Run with the tag "
            "`host` too, which installs it."
        )
    if checked.returncode != 0:
        raise HostError(
            f"{check['command'][0]} refuses the new {path}, so it was not written. It said:\n"
            f"{excerpt(checked.stdout)}\n{check['remedy']}"
        )
