"""What only `ollama-deploy status` asks of a host: its log's events, and its names' files."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from . import processes
from .load_log import START
from .names import COPY_PREFIX, Names
from .provenance import MADE, origin_of
from .server import Server
from .store import Store
from .system import Facts, HostError, attempt

LOG_LINES = 5000  # so that a log of months takes no longer than one of an hour
# Only what a group captures leaves the host, since the log also holds proxies' passwords.
EVENTS = {
    "start": r'msg="server config"(?:.*OLLAMA_KEEP_ALIVE:(?P<keep_alive>[\w.]+))?'
    r"(?:.*OLLAMA_MAX_LOADED_MODELS:(?P<most_loaded>\d+))?",
    "load": START.pattern + r"(?:.* -c (?P<context>\d+))?",
    "context": r"msg=load request=.*? KvSize:(?P<context>\d+)",  # before 0.30
    "loaded": r'msg="loaded runners" count=(?P<count>\d+)',
    "evicting": r'msg="[^"]*\bevicting\b',
    "failed": r'msg="(?:Load failed|error loading llama server)"',
    "found_dead": r'msg="llama.(?:runner|server) process no longer running"',
    "crash": r'msg="(?:llama.(?:runner|server) terminated" error="(?!signal: killed)'
    r"|post predict|llama-server (?:completion|chat) error|runtime OOM)(?!.*context canceled)",
    "request": r'\[GIN\].* POST +"/(?:api/(?:generate|chat|embed)|v1/)',
    "create": r'\[GIN\].* POST +"/api/(?:create|pull|copy)',
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in EVENTS.items()}
# Compose starts each line with a terminal's escape, and so journalctl needs --all to show it.
OLLAMAS_OWN = re.compile(
    r"^(\d+\.\d+) .*?: (?:\s|\x1b\[2K)*(time=\S+ level=.*|\[GIN\].*)", re.MULTILINE
)


def usage_facts(server: Server, names: Names | None, stores: Set[str | None], usual: str) -> Facts:
    """`usual` is the store to look at if the server uses none of `stores`."""
    spelling = next((path for path in stores if path and server.uses_store(Path(path))), usual)
    store = Store(spelling)
    settings, described = processes.environment(server.pid), None
    with ThreadPoolExecutor(4) as pool:
        tail = pool.submit(_log_tail, server)
        with suppress(HostError):  # a ledger that cannot be read, of which the plan tells
            described = _describe_names(names, store, pool) if names else None
    lines = tail.result()
    return {
        "now": time.time(),
        "log_since": float(lines[0][0]) if lines else None,
        "events": read_events(lines),
        "keep_alive": settings.get("OLLAMA_KEEP_ALIVE", "5m"),
        "most_loaded": settings.get("OLLAMA_MAX_LOADED_MODELS", ""),
        "store": spelling,  # as the survey's other facts have it
        "blob_sizes": store.sizes(),
        "served": sorted(store.ledger.served) if described is not None else [],
        "names": described,
    }


def _log_tail(server: Server) -> list[tuple[str, str]]:
    """On the Docker route too the unit's journal has the log, and it outlasts the container."""
    tail = ("--all", "--output=short-unix", f"--lines={LOG_LINES}", f"--unit={server.unit}")
    return OLLAMAS_OWN.findall(attempt("journalctl", *tail, timeout=10).stdout)


def read_events(lines: Iterable[tuple[str, str]]) -> list[Facts]:
    """Of requests that follow one another, only the last is kept."""
    events: list[Facts] = []
    for event in _matches(lines):
        if events and event["kind"] == events[-1]["kind"] == "request":
            events.pop()
        events.append(event)
    return events


def _matches(lines: Iterable[tuple[str, str]]) -> Iterator[Facts]:
    for at, line in lines:
        for kind, pattern in _PATTERNS.items():
            if found := pattern.search(line):
                values = {name: value for name, value in found.groupdict().items() if value}
                if kind == "load":
                    values["weights"] = found[1]
                yield {"at": float(at), "kind": kind, **values}
                break


def _describe_names(names: Names, store: Store, pool: ThreadPoolExecutor) -> Facts:
    # Asking about a cloud model would leave the host.
    local = [name for name in names.all() if not names.row(name).get("remote_host")]
    versions = dict(zip(local, pool.map(names.versions, local), strict=True))
    made = [name for name in local if origin_of(names, store.ledger, name) == MADE]
    ours = {*made, *(copy for name in made for copy in names.converted_copies(name))}
    return {
        name: {
            "is_ours": name in ours or name.startswith(COPY_PREFIX),
            "spelling": names.spelling(name),
            "size_bytes": names.row(name)["size"],
            "files": [list(version.files) for version in versions[name]],
            "copies": sorted(names.converted_copies(name)),
        }
        for name in local
    }
