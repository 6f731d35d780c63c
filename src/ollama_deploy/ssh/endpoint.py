"""Where `ssh` will really go, and the host keys that it has on record for that place."""

import fcntl
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ollama_deploy.errors import BadInputError, DeployError


@dataclass(frozen=True)
class Endpoint:
    hostname: str
    port: int
    user: str
    key_name: str  # under which known_hosts lists it
    known_hosts: tuple[Path, ...]  # the user's own files
    asks_about_new_keys: bool  # ssh's default, as opposed to a choice of the user's
    silent: bool  # ssh would not say why it failed

    def __str__(self) -> str:
        return f"{self.user}@{self.hostname} port {self.port}"


def resolve(ssh_command: Sequence[str]) -> Endpoint:
    """Ask ssh itself, so that aliases and the SSH configuration count. It connects to nothing."""
    printed = _run(ssh_command[0], "-G", *ssh_command[1:])
    found = dict(re.findall(r"^(\w+) (.*)$", printed.stdout, re.MULTILINE))
    if printed.returncode or "hostname" not in found:
        raise BadInputError(
            "ssh refuses this host's settings. Correct the inventory or the SSH configuration.\n"
            + printed.stderr.partition("usage:")[0].strip()
        )
    hostname, port = found["hostname"], int(found["port"])
    files = re.split(r" (?=[/~])", found.get("userknownhostsfile", "none"))  # none is quoted
    return Endpoint(
        hostname=hostname,
        port=port,
        user=found["user"],
        key_name=found.get("hostkeyalias") or (hostname if port == 22 else f"[{hostname}]:{port}"),
        known_hosts=tuple(Path(file).expanduser() for file in files if file != "none"),
        asks_about_new_keys=found["stricthostkeychecking"] == "ask",
        silent=found["loglevel"] in ("SILENT", "QUIET", "FATAL"),
    )


def require_filled_in(name: str, hostname: str, user: str) -> None:
    blanks = {}
    if hostname.endswith(".invalid"):
        blanks[f"ansible_host ({hostname}) to the machine's address"] = "-e ansible_host=ADDRESS"
    if user == "YOUR_LOGIN":
        blanks[f"ansible_user ({user}) to your login there"] = "-e ansible_user=LOGIN"
    if blanks:
        raise BadInputError(
            f"{name} still has the example's values. In the inventory, change "
            f"{' and '.join(blanks)}, or add {' '.join(blanks.values())}."
        )


@contextmanager
def old_key_removed(endpoint: Endpoint) -> Iterator[None]:
    """Hosts take turns until the new key is in, since ssh-keygen rewrites the whole file."""
    files = [file for file in endpoint.known_hosts if file.is_file()]
    if not files:
        yield
        return
    folder = os.open(files[0].parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        for file in files:
            _remove(endpoint.key_name, file.resolve())  # or a link would become a file
        yield
    finally:
        os.close(folder)


def _remove(name: str, file: Path) -> None:
    if not _run("ssh-keygen", "-F", name, "-f", str(file)).stdout:
        return
    if (removal := _run("ssh-keygen", "-R", name, "-f", str(file))).returncode:
        raise DeployError(
            f"Cannot remove the old key of {name} from {file}. Delete its line yourself.\n"
            + removal.stderr.strip()
        )


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise DeployError(
            f"Cannot run {command[0]}: {error.strerror}. Install OpenSSH's client."
        ) from None
