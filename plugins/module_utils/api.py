"""A client for Ollama's HTTP API."""

import http.client
import json
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import urlsplit

from .system import Facts, HostError


class ApiError(HostError):
    """The server refused a request, or did not answer it."""


class Api:
    # http.client and not urllib, which would send loopback requests to a configured proxy.
    def __init__(self, url: str) -> None:
        self.address = urlsplit(url).netloc

    def stream(
        self, path: str, body: Facts | None = None, timeout: float = 30, method: str = "POST"
    ) -> Iterator[Facts]:
        """Each line of the reply. A stream's errors come as a line under HTTP 200."""
        try:
            with closing(http.client.HTTPConnection(self.address, timeout=timeout)) as connection:
                method, payload = ("GET", None) if body is None else (method, json.dumps(body))
                connection.request(method, path, payload)
                with connection.getresponse() as response:
                    for line in response:
                        message = json.loads(line)
                        if "error" in message:
                            raise ApiError(message["error"])
                        yield message
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(f"no usable reply from {self.address}{path}: {error}") from error

    def call(self, path: str, body: Facts | None = None, timeout: float = 30) -> Facts:
        replies = list(self.stream(path, body, timeout))
        if not replies:
            raise ApiError(f"an empty reply from {self.address}{path}")
        return replies[-1]

    def version(self, timeout: float = 3) -> str | None:
        try:
            return self.call("/api/version", timeout=timeout).get("version")
        except ApiError:
            return None

    def loaded(self) -> list[Facts]:
        return self.call("/api/ps").get("models") or []

    def copy(self, source: str, destination: str) -> None:
        list(self.stream("/api/copy", {"source": source, "destination": destination}))

    def delete(self, name: str) -> None:
        list(self.stream("/api/delete", {"model": name}, method="DELETE"))

    def load(self, model: Facts, keep_alive: float | str, timeout: float = 30) -> None:
        """An embedding model loads only through /api/embed."""
        path = "/api/embed" if model["embedding"] else "/api/generate"
        self.call(path, {"model": model["serve_as"], "keep_alive": keep_alive}, timeout)

    def unload(self, model: Facts) -> None:
        self.call("/api/generate", {**model, "keep_alive": 0})
