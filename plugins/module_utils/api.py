"""A client for Ollama's HTTP API."""

from __future__ import annotations

import http.client
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from urllib.parse import urlsplit

from .system import Facts, HostError

SLOWEST_HASH_BYTES_PER_SECOND = 20e6  # Ollama's closing hash of a download sends no progress

_DEFAULT_PORTS = {"": 11434, "http": 80, "https": 443}
_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


class ApiError(HostError):
    """The server refused a request, or did not answer it."""


class NoReplyError(ApiError):
    """Nothing answered, or something that is not Ollama."""


class Api:
    # http.client and not urllib, which would send loopback requests to a configured proxy.
    def __init__(self, url: str) -> None:
        """The address is read by the rules of OLLAMA_HOST."""
        scheme, _separator, rest = url.strip().strip("\"'").rpartition("://")
        if "@" in rest:
            raise HostError("`url` holds a login, but Ollama takes none. Remove it.")
        if re.fullmatch(r"[0-9a-f]*(:[0-9a-f]*){2,}", rest, re.I):
            rest = f"[{rest}]"
        try:
            parts = urlsplit(f"//{rest}")
            host, port = parts.hostname or "", parts.port or _DEFAULT_PORTS[scheme.lower()]
            is_valid = not (host.isdigit() or re.search(r"[\s?#]", rest))
        except (KeyError, ValueError):
            is_valid = False
        if not is_valid:
            raise HostError(
                f"'{url}' is not a server's address. Write `url` as "
                "[http[s]://]host[:port][/path], such as 127.0.0.1:11434."
            )
        host = _EVERY_INTERFACE.get(host, host)
        self.port = port
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.scheme, self.prefix = scheme.lower() or "http", parts.path.rstrip("/")
        self.url = f"{self.scheme}://{self.address}{self.prefix}"

    def stream(
        self,
        path: str,
        body: Facts | None = None,
        timeout: float = 30,
        method: str = "POST",
        extra_seconds: Callable[[], float] = lambda: 0,
    ) -> Iterator[Facts]:
        """Each line of the reply. A stream's errors come as a line under HTTP 200."""
        kind = http.client.HTTPSConnection if self.scheme == "https" else http.client.HTTPConnection
        method, payload = ("GET", None) if body is None else (method, json.dumps(body))
        try:
            with closing(kind(self.address, timeout=timeout)) as connection:
                connection.request(method, self.prefix + path, payload)
                socket = connection.sock  # which it forgets if the server means to close
                with connection.getresponse() as response:
                    for message in _messages(response):
                        yield message
                        if not response.isclosed():
                            socket.settimeout(timeout + extra_seconds())
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or error
            raise NoReplyError(f"no usable reply from {self.url}{path}: {cause}") from error

    def call(self, path: str, body: Facts | None = None, timeout: float = 30) -> Facts:
        replies = list(self.stream(path, body, timeout))
        if not replies:
            raise NoReplyError(f"an empty reply from {self.url}{path}")
        return replies[-1]

    def version(self, timeout: float = 3) -> str | None:
        try:
            return self.call("/api/version", timeout=timeout).get("version")
        except ApiError:
            return None

    def loaded(self) -> list[Facts]:
        return self.call("/api/ps").get("models") or []

    def pull(self, name: str, insecure: bool, stall_seconds: float) -> Iterator[dict[str, int]]:
        """Yields the bytes fetched of each blob. Ollama would retry a stalled one for ever."""
        fetched: dict[str, int] = {}
        stalled = f"the download stalled, with no new bytes in {stall_seconds} s"
        best, advanced_at = 0, time.monotonic()
        messages = self.stream(
            "/api/pull",
            {"model": name, "insecure": insecure},
            stall_seconds,
            extra_seconds=lambda: best / SLOWEST_HASH_BYTES_PER_SECOND,
        )
        try:
            for message in messages:
                if message.get("status") == "success":
                    return
                if "digest" in message:
                    fetched[message["digest"]] = message.get("completed", 0)
                # A retried part makes the count fall and climb again: only a new best is progress.
                if sum(fetched.values()) > best or "digest" not in message:
                    best, advanced_at = max(best, sum(fetched.values())), time.monotonic()
                elif time.monotonic() - advanced_at > stall_seconds:
                    raise ApiError(stalled)
                yield fetched
        except NoReplyError as error:
            if str(error).endswith("timed out"):
                raise ApiError(stalled) from None
            raise
        raise ApiError("the server ended the pull without reporting success")

    def load(self, model: Facts, keep_alive: float | str | None, timeout: float = 30) -> None:
        """An embedding model loads only through /api/embed. None is the server's keep-alive."""
        path = "/api/embed" if model["embedding"] else "/api/generate"
        self.call(path, {"model": model["serve_as"], "keep_alive": keep_alive}, timeout)

    def unload(self, model: Facts) -> None:
        self.call("/api/generate", {**model, "keep_alive": 0})


def _messages(response: http.client.HTTPResponse) -> Iterator[Facts]:
    """A proxy in front of Ollama answers with a page of its own, or with a status alone."""
    unusable = ValueError(f"it answered HTTP {response.status}, and not as Ollama does")
    for line in response:
        try:
            message = json.loads(line)
        except ValueError:
            raise unusable from None
        if isinstance(message, dict) and "error" in message:
            raise ApiError(message["error"])
        if response.status != 200 or not isinstance(message, dict):
            raise unusable
        yield message
    if response.status != 200:
        raise unusable
