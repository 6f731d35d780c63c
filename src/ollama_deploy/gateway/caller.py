"""An HTTPS client of a gateway, at an address that need not be the name in its certificate."""

import json
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from ollama_deploy.errors import DeployError
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.secrecy import MASK

_CONNECT_SECONDS = 4.0
_ANSWER_SECONDS = 10.0


class UnreachedError(DeployError):
    """No TLS handshake took place."""


class GatewayAnswer(NamedTuple):
    status: int  # 0 if there was none
    text: str
    is_streamed: bool = False
    is_late: bool = False

    def __str__(self) -> str:
        said = " ".join(str(self.last.get("error", self.text)).split())[:200]
        return f"{f'status {self.status}' if self.status else 'no answer'} ({said})"

    @property
    def last(self) -> dict[str, Any]:
        """The body, or a stream's last line."""
        with suppress(ValueError):
            if isinstance(found := json.loads(self.text.strip().rpartition("\n")[2]), dict):
                return found
        return {}


class GatewayCaller:
    def __init__(self, roster: Roster, trust: Path | None, own_bundle: str | None) -> None:
        self._roster, self.address = roster, roster.name
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if own_bundle:  # That very certificate is trusted, whoever issued it.
            self._tls.load_verify_locations(cadata=own_bundle[: own_bundle.index("-----BEGIN", 1)])
            self._tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        else:
            self._tls.load_verify_locations(trust)

    def shake_hands(self, tls: ssl.SSLContext | None = None) -> None:
        tls = tls or self._tls
        place = self.address, self._roster.port
        try:
            with socket.create_connection(place, _CONNECT_SECONDS) as connection:
                tls.wrap_socket(connection, server_hostname=self._roster.name).close()
        except ssl.SSLCertVerificationError as error:
            raise DeployError(f"{self.address}: {error.verify_message}") from None
        except OSError as error:
            # An address outside ollama_allow_from is hung up on, which Pythons report differently.
            is_hang_up = isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
            is_other = isinstance(error, ssl.SSLError) and not is_hang_up
            kind = DeployError if is_other else UnreachedError
            raise kind(f"{self.address}: {error.strerror or error}") from None

    def ask(self, path: str, body: object, key: str | None, seconds: float = 0) -> GatewayAnswer:
        headers = {"Host": self._roster.url.removeprefix("https://")}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        timeout = httpx.Timeout(seconds or _ANSWER_SECONDS, connect=_CONNECT_SECONDS)
        try:
            with httpx.Client(verify=self._tls, trust_env=False, timeout=timeout) as client:
                reply = client.request(
                    "GET" if body is None else "POST",
                    f"https://{Bind(address=self.address, port=self._roster.port)}{path}",
                    json=body,
                    headers=headers,
                    extensions={"sni_hostname": self._roster.name},
                )
        except (httpx.HTTPError, ssl.SSLError) as error:
            return GatewayAnswer(0, str(error), is_late=isinstance(error, httpx.ReadTimeout))
        text = reply.text.replace(key, MASK) if key else reply.text
        return GatewayAnswer(reply.status_code, text, "content-length" not in reply.headers)
