"""The running server on either route: the native unit, or the container that Compose runs."""

from __future__ import annotations

import ipaddress
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from . import processes
from .api import Api, ApiError
from .firewall import firewall_facts
from .holders import name_holders
from .layout import COMPOSE_UNIT, CONTAINER, UNIT
from .names import Names
from .secrecy import hide, shown
from .system import Facts, HostError, attempt, command_environment, excerpt, run
from .systemd import serving_process

START_SECONDS = 180  # a bounded wait for GPU device nodes, then 30 s to probe each library
PROPERTIES = (
    "ActiveState,UnitFileState,NeedDaemonReload,MainPID,InvocationID,InactiveExitTimestampMonotonic"
    ",ControlGroup"
)
ROUTINE = re.compile(r"level=INFO|\[GIN\]")
SANDBOX_SIGNS = re.compile(r"(?i)read-only file system|not permitted|/(NAMESPACE|SECCOMP)")
SANDBOX_HINT = "If the sandbox is the cause, set ollama_sandbox: false. "


@dataclass
class Server:
    """A snapshot. Take another after a restart."""

    unit: str
    properties: dict[str, str]
    pid: int = 0
    run_id: str = ""  # differs after every restart
    published: list[Facts] = field(default_factory=list)  # ports that Docker holds for it
    mounted_store: str | None = None  # the folder that Docker gives it
    image: str = ""

    @property
    def in_container(self) -> bool:
        return self.unit == COMPOSE_UNIT

    @property
    def route(self) -> str:
        return "docker" if self.in_container else "native"

    @property
    def needs_reload(self) -> bool:
        return self.properties.get("NeedDaemonReload") == "yes"

    @property
    def exists(self) -> bool:
        return self.properties.get("UnitFileState", "") not in ("", "masked")

    @property
    def enabled(self) -> bool:
        return self.properties.get("UnitFileState") == "enabled"

    @property
    def active(self) -> bool:
        return self.properties.get("ActiveState") in ("active", "activating")

    @property
    def in_use(self) -> bool:
        return bool(self.enabled or self.active or self.pid)

    @property
    def started_at(self) -> float:
        since_boot = int(self.properties.get("InactiveExitTimestampMonotonic", 0)) / 1e6
        return time.time() - time.monotonic() + since_boot

    def uses_store(self, path: Path) -> bool:
        environment = processes.environment(self.pid)
        default = f"{environment.get('HOME', '')}/.ollama/models"
        # Ollama strips quotes and spaces from its variables.
        named = environment.get("OLLAMA_MODELS", "").strip().strip("\"'")
        store = Path(self.mounted_store or named or default)
        return bool(self.pid) and store.resolve() == path.resolve()

    def network(self) -> AbstractContextManager[None]:
        """Inside the block, loopback is the server's own."""
        return processes.network_of(self.pid) if self.in_container else nullcontext()

    def listeners(self) -> list[Facts]:
        """Every listener on the host, marked with whether it is this server's."""
        ports = {binding["port"] for binding in self.published}
        found = [
            {**listener, "ours": listener["pid"] == self.pid}
            for listener in processes.listeners()
            if listener["port"] not in ports  # Docker's proxy, where there is one
        ]
        return found + [{**binding, "pid": self.pid, "ours": True} for binding in self.published]

    def url(self, listeners: list[Facts] | None = None) -> str | None:
        """Where the host reaches it, if it is listening."""
        own = next((found for found in listeners or self.listeners() if found["ours"]), None)
        if own is None:
            return None
        address = ipaddress.ip_address(own["address"])
        host = "127.0.0.1" if address.is_unspecified else str(address)
        return f"http://[{host}]:{own['port']}" if ":" in host else f"http://{host}:{own['port']}"

    def evidence(self, api: Api, timeout: float = 60) -> Facts:
        hide(environment := processes.environment(self.pid))
        return {
            "pid": self.pid,
            "version": api.version(timeout),
            "listeners": name_holders(self.listeners()),
            "firewall": firewall_facts(),
            "environment": {name: shown(name, value) for name, value in environment.items()},
        }

    def read_log(
        self, since: float | None = None, *, sync: bool = True, last: int | None = None
    ) -> Iterator[str]:
        """This run's output, read only as far as it is used; with `since`, from that moment."""
        if self.in_container:
            command = [
                "docker",
                "logs",
                "--since",
                f"{since:.6f}" if since else self.run_id,
                CONTAINER,
            ]
        else:
            if sync:  # Without this, the last lines may still be on their way into the journal.
                attempt("journalctl", "--sync")
            scope = f"--since=@{since:.6f}" if since else f"_SYSTEMD_INVOCATION_ID={self.run_id}"
            command = ["journalctl", "--quiet", "--output=cat", f"--unit={UNIT}", scope]
        if last:
            command.append(f"-n{last}")
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=command_environment(None),
        ) as reader:
            try:
                yield from (line.rstrip("\n") for line in reader.stdout or ())
            finally:
                reader.kill()


def inspect_server(route: str) -> Server:
    unit = COMPOSE_UNIT if route == "docker" else UNIT
    rows = attempt("systemctl", "show", f"--property={PROPERTIES}", unit).stdout
    server = Server(unit, dict(line.split("=", 1) for line in rows.splitlines() if "=" in line))
    if not server.in_container:
        main_pid = int(server.properties.get("MainPID", 0))
        server.pid = serving_process(main_pid, server.properties.get("ControlGroup", ""))
        if server.pid != main_pid and _takes_requests(main_pid):
            server.pid = main_pid
        server.run_id = server.properties.get("InvocationID", "")
    elif server.exists:
        _add_container(server)
    return server


def _takes_requests(wrapper_pid: int) -> bool:
    """A wrapper may hold the service's port itself, and pass requests on to an Ollama behind it."""
    with suppress(HostError):
        port = Api(processes.environment(wrapper_pid).get("OLLAMA_HOST", "")).port
        return any(
            (one["pid"], one["port"]) == (wrapper_pid, port) for one in processes.listeners()
        )
    return False


def current_server() -> Server:
    """Of the two routes, the one that runs, or else the one that would at the next boot."""
    native, container = inspect_server("native"), inspect_server("docker")
    return container if container.pid or (container.enabled and not native.pid) else native


def names_at(route: str, url: str, store: str) -> Names | None:
    """None unless the server of this route answers at this URL, and is using this store."""
    if inspect_server(route).uses_store(Path(store)):
        with suppress(ApiError):
            return Names(Api(url))
    return None


def _add_container(server: Server) -> None:
    inspected = attempt("docker", "container", "inspect", CONTAINER)
    if inspected.returncode != 0:
        return
    [container] = json.loads(inspected.stdout)
    server.pid, server.run_id = container["State"]["Pid"], container["State"]["StartedAt"]
    mounts = {mount["Destination"]: mount["Source"] for mount in container["Mounts"]}
    server.mounted_store, server.image = mounts.get("/models"), container["Image"]
    server.published = [
        {"address": binding["HostIp"], "port": int(binding["HostPort"])}
        for bindings in (container["NetworkSettings"]["Ports"] or {}).values()
        for binding in bindings or []
    ]


def other_route(route: str) -> str:
    return "native" if route == "docker" else "docker"


def retire(server: Server) -> None:
    run("systemctl", "disable", "--now", server.unit)


def restart(route: str, api: Api) -> Server:
    """Start afresh, and return only when this very process answers."""
    began, unit = time.time(), inspect_server(route).unit
    # A unit that crashed five times in ten seconds refuses to start until this is cleared.
    attempt("systemctl", "reset-failed", unit)
    started = attempt("systemctl", "restart", unit, timeout=None)
    deadline = time.monotonic() + START_SECONDS
    while started.returncode == 0 and time.monotonic() < deadline:
        server = inspect_server(route)
        if server.properties.get("MainPID") == "0":
            break
        if server.pid and api.version() and _holds_port(server, api):
            return server
        time.sleep(0.05)
    journal = attempt("journalctl", "-q", "-o", "cat", "-u", unit, f"--since=@{began:.6f}").stdout
    said = excerpt("\n".join(row for row in journal.splitlines() if not ROUTINE.search(row)), 8)
    raise HostError(
        f"Ollama did not start. Its log says:\n{said or started.stdout}\n"
        f"{SANDBOX_HINT if SANDBOX_SIGNS.search(said) else ''}"
        f"Remove that cause and run again; `journalctl -u {unit}` has the whole log."
    )


def _holds_port(server: Server, api: Api) -> bool:
    """A stray server answers just as well, while ours fails to bind."""
    return any(found["ours"] and found["port"] == api.port for found in server.listeners())
