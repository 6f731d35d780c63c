"""The gateway case's client. This file runs on the gateway's host, and prints JSON.

Its standard input names a function of this file, and gives the arguments.
"""

import hashlib
import json
import ssl
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection

SIDES = ("direct", "gateway")
LARGE_BYTES = 400_000
_CHUNKS = 100
_WARM_UP = 5
# As a coding agent's: many messages, with quotes and line ends to be escaped.
_MESSAGE = {"role": "user", "content": 'print("The quick brown fox")\n' * 30}


@dataclass(frozen=True)
class Client:
    address: str
    authority: str
    key: str
    model: str

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.authority)

    def connect(self, side: str) -> HTTPConnection:
        if side == "direct":
            return HTTPConnection("127.0.0.1", 11434, timeout=60)
        return HTTPSConnection(self.address, context=self._trust, timeout=60)

    def body(self, size: int, user: int = 0) -> bytes:
        """The model comes last, so the gateway must read all the rest to find it."""
        messages = [_MESSAGE] * (size // len(json.dumps(_MESSAGE)))
        return json.dumps({"user": user, "messages": messages, "model": self.model}).encode()

    def post(self, link: HTTPConnection, path: str, body: bytes) -> HTTPResponse:
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        link.request("POST", path, body, headers)
        reply = link.getresponse()
        if reply.status != 200:
            sys.exit(f"{path} gave {reply.status}: {reply.read()!r}")
        return reply


def latencies(client: Client) -> dict[str, dict[str, list[float]]]:
    """Seconds, by measure and side."""
    links = {side: client.connect(side) for side in SIDES}
    small, large = client.body(0), client.body(LARGE_BYTES)

    def round_trip(link: HTTPConnection, body: bytes) -> list[float]:
        began = time.monotonic()
        client.post(link, "/api/embed", body).read()
        return [time.monotonic() - began]

    def chunk_delays(side: str) -> list[float]:
        reply = client.post(links[side], "/api/generate", small)
        return [time.monotonic() - json.loads(line)[1] for line in reply]

    def first_request(side: str) -> list[float]:
        with closing(client.connect(side)) as link:
            return round_trip(link, small)

    return {
        "Small request": _take_turns(2000, lambda side: round_trip(links[side], small)),
        "400 KB request": _take_turns(500, lambda side: round_trip(links[side], large)),
        "Delay of a streamed chunk": _take_turns(10, chunk_delays),
        "Small request on a new connection": _take_turns(500, first_request),
    }


def _take_turns(rounds: int, measure: Callable[[str], list[float]]) -> dict[str, list[float]]:
    turns = [{side: measure(side) for side in SIDES} for _ in range(_WARM_UP + rounds)]
    return {side: [value for turn in turns[_WARM_UP:] for value in turn[side]] for side in SIDES}


def whole_streams(client: Client, count: int, size: int) -> int:
    """How many got every chunk, in order, and each with the hash of their own request."""

    def is_whole(user: int) -> bool:
        body = client.body(size, user)
        with closing(client.connect("gateway")) as link:
            chunks = [json.loads(line) for line in client.post(link, "/api/chat", body)]
        digest = hashlib.sha256(body).hexdigest()
        return chunks == [[number, digest] for number in range(_CHUNKS)]

    with ThreadPoolExecutor(count) as users:
        return sum(users.map(is_whole, range(count)))


if __name__ == "__main__":
    name, client, *arguments = json.load(sys.stdin)
    print(json.dumps(globals()[name](Client(**client), *arguments)))
