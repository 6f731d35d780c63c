"""Which unit or container is behind each listening socket, so that a message can name it."""

from __future__ import annotations

import re
from pathlib import Path

from .layout import CONTAINER
from .system import Facts, attempt, read_text

SNAP_DOCKER = Path("/snap/bin/docker")
_DOCKER_CLIENTS = {"docker.service": "docker", "snap.docker.dockerd.service": str(SNAP_DOCKER)}
_PUBLISHED = re.compile(r"\[?([\da-f.:]+)\]?:(\d+)(?:-(\d+))?->[\d-]+/tcp")


def name_holders(listeners: list[Facts]) -> list[Facts]:
    """Adds the ports that containers publish, since Docker may have no process on those."""
    containers = _containers()
    published = [
        {"address": address, "port": port, "ours": False, "container": name, "is_published": True}
        for name, ports in containers.values()
        for address, first, last in _PUBLISHED.findall(ports)
        for port in range(int(first), int(last or first) + 1)
    ]
    taken = {(found["address"], found["port"]) for found in published}
    sockets = (s for s in listeners if s["ours"] or (s["address"], s["port"]) not in taken)
    rows = attempt("ss", "--no-header", "--listening", "--tcp", "--numeric", timeout=5).stdout
    ipv6_only = set(map(int, re.findall(r" \[::\]:(\d+) ", rows)))  # One that takes both shows `*`.
    return published + [
        found
        | _runs_in(found, containers)
        | {"ipv6_only": found["address"] == "::" and found["port"] in ipv6_only}
        for found in sockets
    ]


def _runs_in(listener: Facts, containers: dict[str, list[str]]) -> Facts:
    if listener["pid"] == 1:  # systemd listens for a socket unit
        rows = attempt("systemctl", "list-sockets", "--full", "--no-legend", timeout=5).stdout
        unit = re.search(rf":{listener['port']} +(\S+\.socket)", rows)
        return {"unit": unit and unit[1]}
    group = re.search(r"^(?:0:|\d+:name=systemd):(.*)", _cgroups(listener["pid"]), re.MULTILINE)
    path = group[1] if group else ""
    if found := re.search(
        r"(?:docker|libpod)[-/](?:conmon-)?([0-9a-f]{12})[^/]*(/container)?$", path
    ):
        return {"container": containers.get(found[1], [found[1]])[0]}
    unit = re.search(r"([^/]+\.service)(?!.*\.(service|scope))", path)
    return {"unit": unit and unit[1], "is_users_unit": "/user@" in path}


def _cgroups(pid: int | None) -> str:
    return read_text(f"/proc/{pid}/cgroup")


def _containers() -> dict[str, list[str]]:
    """By id, the name and the ports. Asking a Docker that is not running would start it."""
    states = attempt("systemctl", "is-active", *_DOCKER_CLIENTS).stdout.split()
    found: dict[str, list[str]] = {}
    for client, state in zip(_DOCKER_CLIENTS.values(), states, strict=False):
        if state == "active":
            listed = attempt(client, "ps", "--format={{.ID}}|{{.Names}}|{{.Ports}}", timeout=5)
            rows = (line.split("|") for line in listed.stdout.splitlines())
            found |= {row[0]: row[1:] for row in rows if len(row) == 3 and row[1] != CONTAINER}
    return found
