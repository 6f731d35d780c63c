"""A lab that outlives the command that made it: for work by hand, the demo and molecule."""

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.lab import network
from tests.lab.commands import LabError
from tests.lab.controller import PROJECT
from tests.lab.host import Host
from tests.lab.inventory import default_variables, write_inventory
from tests.lab.lab import Lab, start_server
from tests.lab.server.transfer import Request

# `down` deletes these and nothing else, since the directory may be molecule's or the user's.
OWN_FILES = (
    "lab_key",
    "lab_key.pub",
    "lab_known_hosts",
    "hosts.json",
    "requests.jsonl",
    "server.log",
    "server.pid",
)


def up(directory: Path, host_count: int = 1, **options: Any) -> list[Host]:
    """Start bare hosts and a server, in place of any that this directory had."""
    down(directory)
    if (directory / "inventory").exists():
        raise LabError(f"{directory / 'inventory'} is not a lab's; choose another directory")
    lab = Lab(directory)
    try:
        started = [lab.start_host(**options) for _ in range(host_count)]
        (directory / "hosts.json").write_text(
            json.dumps([dataclasses.asdict(host) for host in started], default=str, indent=2)
        )
        variables = default_variables(_spawn_server(directory))
        write_inventory(directory / "inventory", started, variables)
    except BaseException:
        down(directory)
        raise
    return started


def down(directory: Path) -> None:
    _stop_server(directory)
    Lab(directory).close()
    if (directory / "hosts.json").exists():
        shutil.rmtree(directory / "inventory", ignore_errors=True)
    for path in [*directory.glob("*.meminfo"), *(directory / name for name in OWN_FILES)]:
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # It is absent, or holds someone else's files.
        directory.rmdir()


def hosts(directory: Path) -> list[Host]:
    try:
        stored = json.loads((directory / "hosts.json").read_text())
    except FileNotFoundError:
        raise LabError(f"no lab is up in {directory}; run scripts/lab up") from None
    paths = ("private_key", "known_hosts", "meminfo_file")
    return [Host(**row | {name: Path(row[name]) for name in paths if row[name]}) for row in stored]


def first_host(directory: Path) -> Host:
    return hosts(directory)[0]


def serve(directory: Path, address: str) -> None:
    """The body of the server's process: print the URL, then serve until terminated."""

    def log(request: Request) -> None:
        with (directory / "requests.jsonl").open("a") as requests:
            requests.write(json.dumps(dataclasses.asdict(request)) + "\n")

    (directory / "requests.jsonl").touch()
    print(start_server(address, log).url, flush=True)
    signal.pause()


def _server_arguments(directory: Path) -> list[str]:
    return ["-m", "tests.lab", "serve", "--dir", str(directory.resolve())]


def _spawn_server(directory: Path) -> str:
    log = directory / "server.log"
    with log.open("w") as errors:
        server = subprocess.Popen(
            [sys.executable, *_server_arguments(directory), network.gateway()],
            cwd=PROJECT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
    (directory / "server.pid").write_text(str(server.pid))
    assert server.stdout is not None
    if url := server.stdout.readline().strip():
        return url
    raise LabError(f"the lab's server did not start:\n{log.read_text()}")


def _stop_server(directory: Path) -> None:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        pid = int((directory / "server.pid").read_text())
        # After a crash or a reboot, the number may belong to another process.
        command_line = Path(f"/proc/{pid}/cmdline").read_text()
        if "\0".join([*_server_arguments(directory), ""]) in command_line:
            os.kill(pid, signal.SIGTERM)
