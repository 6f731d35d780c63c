# Managed by ollama-deploy. The next run undoes any edit here.
"""Load firewall.nft as a table that nothing can flush, edit or delete. ollama-firewall.service
runs this.

The kernel lets only one socket change a table with the flag `owner`, and removes the table when
that socket closes. We hand the socket to systemd, so there is no process whose death opens the
port.
"""

import ctypes
import glob
import itertools
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

RULES = Path("/etc/ollama-deploy/firewall.nft")
LOADED = Path("/run/ollama-firewall/firewall.nft")  # tells a run whether a reload is due
SYSTEM_RULES = Path("/etc/nftables.conf")
TABLE = "ollama_deploy"


def main() -> None:
    os.closerange(3, 1024)  # After a restart systemd passes the old socket, which must close.
    rules, spare = RULES.read_text(), f"{TABLE}_{secrets.token_hex(4)}"
    saved = set(re.findall(r"\w+", with_includes(SYSTEM_RULES, set())))
    names = itertools.chain([TABLE], (f"{TABLE}_{number}" for number in itertools.count(2)))
    name = next(name for name in names if name not in saved)
    LOADED.unlink(missing_ok=True)
    # A packet must pass every table, so the spare keeps the port closed while the other is away.
    load(rules, spare, keep_as="spare")
    notify("FDSTOREREMOVE=1\nFDNAME=table")
    remove(name)
    load(rules, name, keep_as="table")
    notify("FDSTOREREMOVE=1\nFDNAME=spare")
    for other in our_tables() - {name}:
        remove(other)
    LOADED.write_text(rules)


def with_includes(path: Path, seen: set[Path]) -> str:
    if path in seen or not path.is_file():
        return ""
    seen.add(path)
    text = path.read_text(errors="replace")
    patterns = re.findall(r'\binclude\s+"(.+?)"', text)
    found = (path.parent / name for each in patterns for name in glob.glob(str(path.parent / each)))
    return "\n".join([text, *(with_includes(file.resolve(), seen) for file in found)])


def load(rules: str, name: str, keep_as: str) -> None:
    """Through nft's library, since the command would take its socket with it."""
    library = ctypes.CDLL("libnftables.so.1")
    library.nft_ctx_new.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.nft_ctx_new(0))
    commands = rules.replace(f"draft_of_{TABLE}", name)
    if library.nft_run_cmd_from_buffer(context, commands.encode()) != 0:
        sys.exit(f"nftables refuses {RULES}.")
    [owner] = (int(fd.name) for fd in Path("/proc/self/fd").iterdir() if is_own_socket(fd))
    notify(f"FDSTORE=1\nFDNAME={keep_as}", owner)
    library.nft_ctx_free(context)
    if name not in our_tables():
        sys.exit(f"systemd did not keep the socket that owns the table {name}.")


def is_own_socket(descriptor: Path) -> bool:
    return int(descriptor.name) > 2 and descriptor.is_socket()  # The output is the journal's.


def remove(name: str) -> None:
    """A copy that nobody owns is deleted. Our own goes a moment after systemd is told."""
    deadline = time.monotonic() + 10
    while name in our_tables():
        if time.monotonic() > deadline:
            sys.exit(f"Another program owns the table {name}. `nft list ruleset` names it.")
        subprocess.run(["nft", "delete", "table", "inet", name], capture_output=True, check=False)
        time.sleep(0.01)


def our_tables() -> set[str]:
    listed = subprocess.check_output(["nft", "list", "tables", "inet"], text=True)
    return set(re.findall(rf"^table inet ({TABLE}(?:_[0-9a-f]+)?)$", listed, re.MULTILINE))


def notify(message: str, *descriptors: int) -> None:
    """Returns when systemd has acted on it, which it shows by closing the pipe."""
    done, barrier = os.pipe()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.connect(re.sub("^@", "\0", os.environ["NOTIFY_SOCKET"]))
        socket.send_fds(systemd, [message.encode()], descriptors)
        socket.send_fds(systemd, [b"BARRIER=1"], [barrier])
    os.close(barrier)
    os.read(done, 1)
    os.close(done)


if __name__ == "__main__":
    main()
