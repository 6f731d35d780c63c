"""Ask the relays behind a gateway what they serve, as the gateway itself would reach them."""

from __future__ import annotations

import http.client
import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from .stored import FORMAT, MEMBER_SHAPE, has_shape
from .system import Facts

ANSWER_SECONDS = 3
LARGEST_REPLY_BYTES = 4 << 20


def ask_members(members: list[Facts], credentials: Facts | None) -> Facts:
    """By host, its answer or an `error`."""
    try:
        context = _as_gateway(**credentials) if credentials else None
    except (ssl.SSLError, ValueError):
        context = None
    if not (context and members):
        return {m["host"]: {"error": "the gateway has no certificate to ask with"} for m in members}
    with ThreadPoolExecutor(min(len(members), 64)) as pool:
        answers = pool.map(lambda member: _ask(member, context), members)
        return {member["host"]: answer for member, answer in zip(members, answers, strict=True)}


def _as_gateway(authority: str, client_bundle: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    with open(os.memfd_create("bundle"), "w") as bundle:  # ssl reads a key only from a file
        bundle.write(client_bundle)
        bundle.flush()
        context.load_cert_chain(f"/proc/self/fd/{bundle.fileno()}")
    return context


def _ask(member: Facts, context: ssl.SSLContext) -> Facts:
    errors, port = [], member["port"]
    for address in member["addresses"]:
        try:
            status, body = _get(context, address, port, member["identity"], "/relay/member")
            found = _member_in(status, body)
            health, state = _get(context, address, port, member["identity"], "/relay/health")
        except (OSError, ValueError, http.client.HTTPException) as error:
            errors.append(f"{address} port {port}: {getattr(error, 'strerror', None) or error}")
        else:
            answer = {"address": address, "port": port, "member": found, "health": health}
            return answer | {"state": "unverified"} if state == b"unverified" else answer
    return {"error": "; ".join(errors) or "it has no address"}


def _member_in(status: int, body: bytes) -> Facts:
    found = json.loads(body) if status == 200 and len(body) <= LARGEST_REPLY_BYTES else None
    if isinstance(found, dict) and found.pop("format", FORMAT) != FORMAT:
        raise ValueError("a newer ollama-deploy set it up")
    if not (isinstance(found, dict) and has_shape(found, MEMBER_SHAPE)):
        raise ValueError(f"it answered HTTP {status}, and not as a relay does")
    return found


def _get(
    context: ssl.SSLContext, address: str, port: int, identity: str, path: str
) -> tuple[int, bytes]:
    """The certificate must be for `identity`, whatever the address."""
    with (
        socket.create_connection((address, port), ANSWER_SECONDS) as plain,
        closing(http.client.HTTPConnection(identity, port)) as connection,
    ):
        connection.sock = context.wrap_socket(plain, server_hostname=identity)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, response.read(LARGEST_REPLY_BYTES + 1)
