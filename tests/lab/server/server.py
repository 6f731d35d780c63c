"""The registry and the mirror behind one URL, with a request log and fault switches."""

import contextlib
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tests.lab.server.faults import Fault
from tests.lab.server.link import Link
from tests.lab.server.listener import Listener
from tests.lab.server.mirror import RELEASES_PATH, Mirror
from tests.lab.server.registry import Registry
from tests.lab.server.transfer import Request, send


class Server:
    """Serves from a thread, on a free port of `address`, until `close` is called."""

    def __init__(
        self,
        address: str,
        store: Path,
        releases: Mapping[str, Path],
        on_request: Callable[[Request], None] | None = None,
    ) -> None:
        self._on_request = on_request
        self._lock = threading.Lock()
        self._links: defaultdict[str, Link] | None = None
        self._listener = Listener(address, 0, self._respond)
        self.address = address
        self.port: int = self._listener.server_address[1]
        self.url = f"http://{address}:{self.port}"
        self.release_url = f"{self.url}{RELEASES_PATH}"
        self.install_script_url = f"{self.url}/install.sh"

        # Ollama insists that blobs redirect to another host. The IPv4-mapped spelling of
        # this same address counts as one, and needs no name to be resolved anywhere.
        self.registry = Registry(store, storage_url=f"http://[::ffff:{address}]:{self.port}")
        self.mirror = Mirror(releases, self.url)
        self.requests: list[Request] = []
        self.faults: list[Fault] = []
        self._listener.start()

    def model_name(self, name: str) -> str:
        """The name under which Ollama pulls and stores one of this registry's models."""
        return f"{self.address}:{self.port}/library/{name}"

    def fault(self, path: str, **settings: Any) -> Fault:
        """Switch on a `Fault`. Where several match a request, the earliest applies."""
        fault = Fault(path, **settings)
        self.faults.append(fault)
        return fault

    def limit_links(self, bytes_per_second: int) -> None:
        """Give each client a link of this speed, shared by all its connections."""
        self._links = defaultdict(lambda: Link(bytes_per_second))

    @contextlib.contextmanager
    def down(self) -> Iterator[None]:
        """Break open connections and refuse new ones, then come back on the same port."""
        self._listener.stop()
        try:
            yield
        finally:
            self._listener = Listener(self.address, self.port, self._respond)
            self._listener.start()

    def requests_for(self, path: str) -> list[Request]:
        return [request for request in self.requests if re.search(path, request.path)]

    def bytes_served(self, path: str = "") -> int:
        return sum(request.bytes_served for request in self.requests_for(path))

    def close(self) -> None:
        self._listener.stop()

    def _respond(self, handler: BaseHTTPRequestHandler) -> None:
        url = urlsplit(handler.path)
        method, path = handler.command, unquote(url.path)
        request = Request(handler.client_address[0], method, path, handler.headers["Range"])
        self.requests.append(request)
        if path.startswith(("/v2/", "/storage/")):
            accept = ", ".join(handler.headers.get_all("Accept", ()))
            reply = self.registry.answer(method, path, url.query, accept=accept, span=request.range)
        else:
            reply = self.mirror.answer(path, url.query)
        has_body = method == "GET" and reply.status == HTTPStatus.OK
        fault = self._take_fault(request, has_body=has_body)
        try:
            send(handler, request, reply, fault, self._link_to(request.client))
        finally:
            if self._on_request:
                self._on_request(request)

    def _link_to(self, client: str) -> Link | None:
        with self._lock:  # Parts of a pull arrive together, and must not get a link each.
            return None if self._links is None else self._links[client]

    def _take_fault(self, request: Request, *, has_body: bool) -> Fault:
        with self._lock:
            for fault in self.faults:
                if fault.applies_to(request.client, request.path, has_body=has_body):
                    fault.hits += 1
                    return fault
        return Fault(request.path)  # With no switch set, it spoils nothing.
