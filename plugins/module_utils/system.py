"""Running commands and reading small files, for every module."""

from __future__ import annotations

import errno
import json
import os
import re
import subprocess
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import secrecy

Facts = dict[str, Any]

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A line that tells why a program died. A stack trace may follow it for hundreds of lines.
FATAL = re.compile(
    r"^(Error|ERROR|E|panic|fatal error):|SIG(SEGV|ILL|ABRT|BUS)|GGML_ASSERT|what\(\):"
    r"|error while loading|Failed at step"
)
BECOME_ROOT = "Use `become: true`, remove any `ansible_become: false`"
FILE_REMEDIES = {
    (errno.ENOSPC, errno.EDQUOT): "Free some room on that disk",
    (errno.EROFS,): "Mount that filesystem for writing",
    (errno.EACCES, errno.EPERM): "Check its `lsattr`, and whether its mount lets root write",
    (errno.EEXIST, errno.ENOTDIR, errno.EISDIR): "Move aside what is in the way at that path",
}


class HostError(Exception):
    """A failure whose message is meant for the user."""


def explain(error: BaseException) -> str:
    """The message for any failure, with its remedy and without secrets."""
    text = str(error)
    if isinstance(error, OSError):
        known = (remedy for codes, remedy in FILE_REMEDIES.items() if error.errno in codes)
        needs_root = isinstance(error, PermissionError) and os.geteuid() != 0
        remedy = f"That needs root. {BECOME_ROOT}" if needs_root else next(known, "Check the disk")
        text = (
            f"Could not use {error.filename2 or error.filename or 'a file'} on the host: "
            f"{error.strerror or error}. {remedy}, and run again."
        )
    elif not isinstance(error, HostError):
        text = f"This is a bug in ollama-deploy:\n{''.join(traceback.format_exception(error))}"
    return without_credentials(text)


def command_environment(extra: dict[str, str] | None) -> dict[str, str]:
    return {"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8", "HOME": "/root", **(extra or {})}


def as_variables(assignments: list[str]) -> dict[str, str]:
    pairs = (assignment.partition("=") for assignment in assignments)
    return {name: value for name, separator, value in pairs if separator}


def proxies() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


def use_proxies_of(environment: dict[str, str]) -> None:
    os.environ.update({k: v for k, v in environment.items() if k.lower().endswith("_proxy")})


def attempt(
    *argv: str | Path, env: dict[str, str] | None = None, timeout: float | None = 120
) -> subprocess.CompletedProcess[str]:
    """Run a command whose failure is an answer. As in a shell, 127 is missing and 124 too slow."""
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=command_environment(env),
            timeout=timeout,
            check=False,
        )
    except OSError as error:
        return subprocess.CompletedProcess(argv, 127, str(error))
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, 124, f"no answer in {timeout} s")


def run(*argv: str | Path, timeout: float | None = 120) -> str:
    """Run a command that must succeed, and return its output."""
    result = attempt(*argv, timeout=timeout)
    if result.returncode != 0:
        command = " ".join(map(str, argv))
        raise HostError(
            f"`{command}` ended with status {result.returncode}. It said:\n"
            f"{excerpt(result.stdout) or 'nothing'}\nRemove that cause on the host, and run again."
        )
    return result.stdout


def binary_version(binary: str | Path) -> str | None:
    """An Ollama binary's own. Port 0 keeps it from reporting a running server's instead."""
    said = attempt(binary, "--version", env={"OLLAMA_HOST": "127.0.0.1:0"}, timeout=30)
    found = re.search(r"version is (\S+)", said.stdout)
    return found[1] if found else None


def excerpt(text: str, count: int = 6) -> str:
    """The last lines of a program's output, after its first fatal line if that came earlier."""
    lines = [line[:400] for line in without_credentials(text).strip().splitlines()]
    fatal = next((line for line in lines if FATAL.search(line)), None)
    last = lines[-count:]
    return "\n".join(last if fatal in (None, *last) else [str(fatal), "...", *last])


def without_credentials(text: str) -> str:
    """Ollama and curl both print proxy URLs whole."""
    secrecy.hide(proxies())
    return secrecy.without_credentials(text)


def read_text(path: str | Path) -> str:
    """Empty for what is absent, as /proc and /sys entries often are."""
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def read_json(path: Path) -> Facts:
    """For files that last no longer than a run or a boot. Empty if it is absent or damaged."""
    try:
        content = json.loads(read_text(path))
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def file_stamp(path: Path) -> list[int] | None:
    """Differs after any write to the file, even one that puts the modification time back."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None


def write_file(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """A reader, or a power cut, sees the old file or the new one and never half of each."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = None
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as draft:
            draft.write(content.encode() if isinstance(content, str) else content)
            draft.flush()
            with suppress(PermissionError):  # A share may have no modes. The draft's is private.
                os.fchmod(draft.fileno(), mode)
            os.fsync(draft.fileno())
        os.replace(draft.name, path)
    except OSError as error:
        if draft:
            Path(draft.name).unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error
    folder = os.open(path.parent, os.O_RDONLY)
    with suppress(OSError):  # Some network filesystems cannot sync a folder.
        os.fsync(folder)
    os.close(folder)
