"""Processes and their listening sockets, from /proc."""

from __future__ import annotations

import ctypes
import ipaddress
import os
import re
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from .system import Facts, as_variables, read_text

LISTEN = "0A"
Found = TypeVar("Found")


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _status(pid: int, key: str) -> int:
    found = re.search(rf"^{key}:\s+(\d+)", read_text(f"/proc/{pid}/status"), re.MULTILINE)
    return int(found[1]) if found else 0


def owner(pid: int) -> int:
    return _status(pid, "Uid")


def group(pid: int) -> int:
    return _status(pid, "Gid")


def _stat(pid: int) -> list[str]:
    """The fields after the program's name, from the state on. A process that has gone is dead."""
    return read_text(f"/proc/{pid}/stat").rpartition(")")[2].split() or ["X", *"0" * 19]


def is_running(pid: int) -> bool:
    return _stat(pid)[0] not in "XZ"


def is_stopped(pid: int) -> bool:
    return _stat(pid)[0] in "Tt"


def cpu_seconds(pid: int) -> float:
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def started_at(pid: int) -> float:
    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted_at + int(_stat(pid)[19]) / os.sysconf("SC_CLK_TCK")


def family(root: int) -> list[int]:
    """A process and its descendants: the server and its runners."""
    if not root:
        return []
    parents = {pid: _status(pid, "PPid") for pid in _pids()}
    members = [root]
    for member in members:
        members.extend(pid for pid, parent in parents.items() if parent == member)
    return members


def anonymous_bytes(pids: list[int]) -> int:
    """What these take from MemAvailable. Mapped files count as available already."""
    return sum(_status(pid, "RssAnon") + _status(pid, "RssShmem") for pid in pids) * 1024


def bytes_loaded(pid: int) -> int:
    """What a runner has taken in so far, whether it reads its weights or maps them."""
    counters = _peek(pid, Path(f"/proc/{pid}/io").read_text) or "rchar: 0"
    return max(int(counters.split()[1]), _status(pid, "VmRSS") * 1024)


def bytes_from_disk(pid: int) -> int:
    """What storage has had to deliver for it, which leaves out the page cache."""
    found = re.search(r"\bread_bytes: (\d+)", _peek(pid, Path(f"/proc/{pid}/io").read_text) or "")
    return int(found[1]) if found else 0


def _peek(pid: int, read: Callable[[], Found]) -> Found | None:
    """In a container root lacks CAP_SYS_PTRACE, and only a process's own user may look into it."""
    with suppress(OSError):
        return read()
    libc = ctypes.CDLL(None)  # Unlike os.seteuid, these change one thread only.
    our_group, our_user = libc.setfsgid(group(pid)), libc.setfsuid(owner(pid))
    try:
        with suppress(OSError):  # The process has gone, or we are not root.
            return read()
    finally:
        libc.setfsuid(our_user)
        libc.setfsgid(our_group)
    return None


@contextmanager
def network_of(pid: int) -> Iterator[None]:
    """Gives this thread, and what it starts, a container's view of the network."""
    with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{pid}/ns/net") as theirs:
        _enter(theirs.fileno())
        try:
            yield
        finally:
            _enter(ours.fileno())


def _enter(namespace: int) -> None:
    """os.setns needs Python 3.12."""
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(
            ctypes.get_errno(), os.strerror(ctypes.get_errno()), "the container's network"
        )


def environment(pid: int) -> dict[str, str]:
    block = _peek(pid, Path(f"/proc/{pid}/environ").read_bytes) or b""
    return as_variables(block.decode(errors="replace").split("\0"))


def listeners() -> list[Facts]:
    """Every listening TCP socket, with the process that holds it."""
    sockets: dict[str, Facts] = {}
    for table in ("tcp", "tcp6"):
        for row in map(str.split, read_text(f"/proc/net/{table}").splitlines()[1:]):
            if row[3] == LISTEN:
                address, port = row[1].split(":")
                sockets[f"socket:[{row[9]}]"] = {
                    "address": _address(address),
                    "port": int(port, 16),
                    "uid": int(row[7]),
                    "pid": None,
                    "program": None,
                }
    for pid in _pids():
        for target in sockets.keys() & open_files(pid):
            sockets[target].update(pid=pid, program=read_text(f"/proc/{pid}/comm").strip())
    return list(sockets.values())


def open_files(pid: int) -> set[str]:
    return _peek(pid, partial(_read_descriptors, pid)) or set()


def _read_descriptors(pid: int) -> set[str]:
    targets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # Descriptors come and go as we read.
            targets.add(os.readlink(descriptor))
    return targets


def _address(text: str) -> str:
    """The kernel prints an address as 32-bit words in host byte order."""
    words = [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]
    return str(ipaddress.ip_address(struct.pack(f"={len(words)}I", *words)))
