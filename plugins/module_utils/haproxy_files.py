"""Bring a proxy's folder to the files that the core rendered, with a way back."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .config_files import describe_change, owner_and_mode
from .haproxy import BINARY, MAIN_FILE, STATE_FILE, ProxyService, text_digest
from .jobs import Job
from .system import Facts, HostError, attempt, excerpt, read_text, write_file

SECRET_SUFFIXES = (".pem", ".map")


class ProxyFiles:
    """The change from what the folder holds now."""

    def __init__(self, proxy: ProxyService, files: dict[str, str], port: int) -> None:
        self.proxy, self.folder, self.files, self.port = proxy, proxy.config_dir, files, port
        self.receipt = proxy.receipt.read()
        present = (name for name in files if (self.folder / name).exists())
        self.before = proxy.own_files() | {name: read_text(self.folder / name) for name in present}
        names = sorted((self.before.keys() | files.keys()) - ({STATE_FILE} & self.before.keys()))
        self.changed = [name for name in names if self.before.get(name) != files.get(name)]

    @property
    def maps(self) -> dict[str, str]:
        return {name: text for name, text in self.files.items() if name.endswith(".map")}

    def read_at_start(self) -> set[str]:
        named = {name for name in self.files if name in self.files[MAIN_FILE]}
        return (named | {MAIN_FILE}) - {STATE_FILE}

    def require_accepted(self, binary: Path = BINARY) -> None:
        """In a draft of the folder, which is in RAM as it holds private keys."""
        with tempfile.TemporaryDirectory(dir=self.proxy.run_dir.parent) as draft:
            for name, text in self.files.items():
                Path(draft, name).write_text(text.replace(str(self.folder), draft), "utf-8")
            checked = attempt(binary, "-c", "-f", Path(draft, MAIN_FILE))
        if checked.returncode:
            raise HostError(
                f"HAProxy refuses the {self.proxy.role}'s new files, so none was written. It said:"
                f"\n{alerts(checked.stdout.replace(draft, str(self.folder)))}\nRemove that cause, "
                f"and run again. {binary} must be the distribution's, 2.4 or later."
            )

    def write(self, job: Job) -> None:
        if not self.before:
            job.will(f"write the {self.proxy.role}'s files in {self.folder}")
        for name in self.changed:
            path, before, after = self.folder / name, self.before.get(name), self.files.get(name)
            if self.before:
                job.will(f"{'remove' if after is None else 'write'} {path}")
            is_as_written = self.receipt.get("files", {}).get(name) == text_digest(before or "")
            job.diffs.append(
                describe_change(
                    path,
                    before,
                    after,
                    is_hidden=name.endswith(SECRET_SUFFIXES),
                    may_be_edited=not is_as_written,
                )
            )
        modes = {self.folder: 0o700} | {self.folder / name: 0o600 for name in self.files}
        for path, mode in modes.items():
            is_open = path.exists() and owner_and_mode(path) != (os.geteuid(), mode)
            if is_open and job.will(f"let only root read {path}"):
                os.chown(path, os.geteuid(), os.getegid())
                path.chmod(mode)
        if job.check_mode:
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # First, so that all which an interrupted run leaves is known to be ours.
        ports = sorted({self.port, *self.receipt.get("ports", ())})
        digests = self.receipt.get("files", {}) | _digests(self.files)
        self.proxy.receipt.write({"files": digests, "ports": ports})
        self._put(self.files, self.changed)

    def keep(self) -> None:
        self.proxy.receipt.write({"files": _digests(self.files), "ports": [self.port]})

    def put_back(self) -> None:
        self._put(self.before, self.changed)
        if self.receipt:
            self.proxy.receipt.write(self.receipt)
            return
        self.proxy.receipt.path.unlink(missing_ok=True)
        with suppress(OSError):  # It holds the user's own files.
            self.folder.rmdir()

    def _put(self, texts: dict[str, str], names: Iterable[str]) -> None:
        """In an order that never leaves the main file naming one that is missing."""
        for name in sorted(names, key=lambda name: (name not in texts, name == MAIN_FILE)):
            if name in texts:
                write_file(self.folder / name, texts[name], 0o600)
            else:
                (self.folder / name).unlink(missing_ok=True)


def alerts(output: str) -> str:
    """What HAProxy said of its own failure, without its notices and its news of other hosts."""
    found = re.findall(r"\[ALERT\](?!.*no server available).*", output)
    return excerpt("\n".join(dict.fromkeys(found)) or output) or "nothing"


def _digests(files: dict[str, str]) -> Facts:
    return {name: text_digest(text) for name, text in files.items()}
