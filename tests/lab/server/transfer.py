"""Put one reply on the wire: byte ranges, faults and the count of bytes sent."""

import re
import time
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from tests.lab.server.faults import Fault
from tests.lab.server.link import Link
from tests.lab.server.replies import Reply

CHUNK_BYTES = 256 * 1024


@dataclass
class Request:
    """An entry of the request log. `bytes_served` grows while the reply is being sent."""

    client: str
    method: str
    path: str
    range: str | None
    status: int | None = None
    bytes_served: int = 0


def send(
    handler: BaseHTTPRequestHandler, request: Request, reply: Reply, fault: Fault, link: Link | None
) -> None:
    if fault.drop:
        handler.close_connection = True
        return
    if fault.status is not None:
        reply = Reply(status=fault.status)

    status, headers, span = reply.status, dict(reply.headers), range(reply.size)
    asked = None if fault.ignore_range else requested_span(request.range, reply.size)
    if status == HTTPStatus.OK and asked is not None:
        span = asked
        status = HTTPStatus.PARTIAL_CONTENT if span else HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        extent = f"{span.start}-{span.stop - 1}" if span else "*"
        headers["Content-Range"] = f"bytes {extent}/{reply.size}"

    request.status = int(status)
    handler.send_response(status)
    for name, value in (headers | {"Content-Length": str(len(span))}).items():
        handler.send_header(name, value)
    handler.end_headers()
    if request.method == "HEAD":
        return

    allowed = span[: fault.cut_after][: fault.stall_after]
    _send_body(handler, request, reply, allowed, fault, link)
    if len(allowed) < len(span):
        if fault.stall_after is not None:
            handler.rfile.read()  # Returns when the client gives up or the server stops.
        handler.close_connection = True


def requested_span(header: str | None, size: int) -> range | None:
    """The offsets that a Range header asks for, or None for the whole file.

    >>> [requested_span(text, 10) for text in ("bytes=2-4", "bytes=8-99", "bytes=-3", None)]
    [range(2, 5), range(8, 10), range(7, 10), None]
    """
    if match := re.fullmatch(r"bytes=(\d+)-(\d*)", header or ""):
        return range(size)[int(match[1]) : int(match[2] or size) + 1]
    if match := re.fullmatch(r"bytes=-(\d+)", header or ""):
        return range(max(size - int(match[1]), 0), size)
    return None


def _send_body(
    handler: BaseHTTPRequestHandler,
    request: Request,
    reply: Reply,
    span: range,
    fault: Fault,
    link: Link | None,
) -> None:
    rate = fault.bytes_per_second
    # Ten chunks a second, so that a slow transfer does not look like a stalled one.
    step = max(rate // 10, 1) if rate else CHUNK_BYTES
    middle = reply.size // 2
    with reply.open() as body:
        body.seek(span.start)
        for offset in span[::step]:
            chunk = bytearray(body.read(min(step, span.stop - offset)))
            if fault.corrupt and offset <= middle < offset + len(chunk):
                chunk[middle - offset] ^= 0xFF
            if rate := fault.bytes_per_second:  # A test may lift the limit midway.
                time.sleep(len(chunk) / rate)
            if link:
                time.sleep(link.reserve(len(chunk), time.monotonic()))
            # Counted first, so that the log is complete by the time the client has the reply.
            request.bytes_served += len(chunk)
            handler.wfile.write(chunk)
