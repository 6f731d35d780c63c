"""Bring the server's configuration files to the text that the core rendered."""

import re
import stat
from collections.abc import Callable
from pathlib import Path

from .jobs import Job
from .layout import RUN_DIR
from .secrecy import MASK, is_secret
from .system import Facts, HostError, attempt, excerpt, read_text, write_file

# The lines that a run writes, and that differ from one run to the next.
VARIABLE = re.compile(r'Environment=(\w+)=(\S*)|Environment="(\w+)=([^"]*)"|"(\w+)": "([^"]*)"')
SETTING = re.compile(
    r"(?!Environment=|Exec|SetCred|StandardInput)([A-Z][a-z]+)+=.*|(image|source): \S+|\W*"
    r'|- "[\d.:a-f\[\]]+"|ip6? saddr \S+ accept|tcp dport \d+ jump \w+'
)


def write_files(job: Job, files: list[Facts], before_change: Callable[[], None]) -> bool:
    """A file without text is removed. Returns whether one that the server reads has changed."""
    needs_restart = False
    for file in files:
        path, text, mode = Path(file["path"]), file["text"], 0o600 if file["secret"] else 0o644
        before = read_text(path) if path.exists() else None
        if before == text and (text is None or owner_and_mode(path) == (0, mode)):
            continue
        needs_restart |= file["restarts"]
        job.diffs.append(describe_change(path, before, text, is_hidden=file["secret"]))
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


def describe_change(
    path: Path,
    before: str | None,
    after: str | None,
    *,
    is_hidden: bool = False,
    may_be_edited: bool = True,
) -> Facts:
    if is_hidden:
        return {"prepared": f"{path} changes. It may hold secrets, so its text is not shown."}
    before, after = before or "", after or ""
    texts = {"before": without_secrets(before, after) if may_be_edited else before, "after": after}
    return texts | dict.fromkeys(("before_header", "after_header"), str(path))


def without_secrets(before: str, after: str) -> str:
    """Someone may have added anything by hand, so a line is shown only if known to be harmless."""

    def is_harmless(line: str) -> bool:
        if variable := VARIABLE.fullmatch(line):
            return not is_secret(*(part for part in variable.groups() if part is not None))
        return bool(SETTING.fullmatch(line))

    kept = set(after.splitlines())
    return "".join(
        f"{line if line in kept or is_harmless(line.strip()) else MASK}\n"
        for line in before.splitlines()
    )


def owner_and_mode(path: Path) -> tuple[int, int]:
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
