"""GET requests to registries: redirects, anonymous tokens, retries, and errors in plain words."""

import json
import os
import platform
import re
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from ollama_deploy.errors import RegistryError
from ollama_deploy.models.names import HUGGING_FACE_HOSTS
from ollama_deploy.secrecy import hide, without_credentials
from ollama_deploy.versions import Version

# httpx's command line is optional, and takes longer to import than all the rest of it.
# Each host's lookup is a new process, and would pay again.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

_CONCURRENT_REQUESTS = 16
_MAX_DOCUMENT_BYTES = 8 << 20
_MAX_ERROR_BYTES = 4096
_MAX_REDIRECTS = 10
_MAX_RETRY_AFTER_SECONDS = 5

Address = str | httpx.URL


@dataclass(frozen=True)
class Patience:
    silence_seconds: float  # without a byte
    total_seconds: float  # for one answer, however steadily it trickles
    retry_delays: tuple[float, ...]


PATIENT = Patience(silence_seconds=10, total_seconds=120, retry_delays=(0.25, 1))
BRIEF = Patience(silence_seconds=2, total_seconds=5, retry_delays=())


class _Request(NamedTuple):
    url: httpx.URL
    headers: dict[str, str]
    limit: int = _MAX_DOCUMENT_BYTES
    stop_at_link: bool = False  # do not follow a redirect to a download link
    is_brief: bool = False  # give up soon, since the cache has an answer


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes  # cut off just past the limit that was given
    url: httpx.URL  # after redirects

    @property
    def status_line(self) -> str:
        return f"{self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()

    @property
    def is_temporary_failure(self) -> bool:
        return self.status in (408, 429) or (self.status >= 500 and self.status != 501)

    @property
    def location(self) -> httpx.URL | None:
        """Where a redirect leads. For a blob, Ollama also takes a 200 that carries a Location."""
        if self.status not in (200, 301, 302, 303, 307, 308) or "Location" not in self.headers:
            return None
        return self.url.join(_parse_url(self.headers["Location"]))


class Transport:
    """One connection pool, and threads to use it with, asking as one release of Ollama."""

    def __init__(self, version: Version) -> None:
        self.version, self.release = version, ".".join(map(str, version))
        # Registries answer 412 to a client that is too old for a model, and go by this header.
        user_agent = f"ollama/{self.release} ({platform.machine()} linux) ollama-deploy"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls_lock = threading.Lock()
        self._has_authorities = False
        try:
            self._client = httpx.Client(
                verify=self._tls,
                headers={"User-Agent": user_agent, "Accept-Encoding": "identity"},
                # Like Ollama, never send loopback through a proxy.
                mounts={"all://localhost": None, "all://127.0.0.1": None},
            )
        except (ValueError, ImportError, httpx.InvalidURL):
            # The cause is left out because it quotes the proxy's URL.
            raise RegistryError(
                "The proxy settings cannot be used. Check that HTTPS_PROXY, HTTP_PROXY and "
                "ALL_PROXY are http:// or https:// URLs, and that NO_PROXY lists host names."
            ) from None
        self._tokens: dict[str, str] = {}
        self.pool = ThreadPoolExecutor(_CONCURRENT_REQUESTS)

    def close(self) -> None:
        self.pool.shutdown()
        self._client.close()

    def get(self, url: Address, headers: dict[str, str], **options: Any) -> Answer:
        """The final answer, whatever its status. Raises RegistryError if none comes."""
        request = _Request(_parse_url(url), headers, **options)
        for delay in (BRIEF if request.is_brief else PATIENT).retry_delays:
            try:
                answer = self._follow(request)
            except _DroppedError:
                time.sleep(delay)
                continue
            if not answer.is_temporary_failure:
                return answer
            asked = answer.headers.get("Retry-After", "")
            if asked.isdecimal() and int(asked) > _MAX_RETRY_AFTER_SECONDS:
                return answer
            time.sleep(int(asked) if asked.isdecimal() else delay)
        return self._follow(request)

    def _follow(self, request: _Request) -> Answer:
        for _ in range(_MAX_REDIRECTS):
            answer = self._authorized(request)
            if answer.status == 200 and "Range" not in request.headers:
                return answer  # its body may be what was asked for, even with a Location
            target = answer.location
            if target is None or (request.stop_at_link and is_download_link(target)):
                return answer
            request = request._replace(url=target)
        raise RegistryError(
            f"{host_of(request.url)} redirects without end. Check the registry's configuration."
        )

    def _authorized(self, request: _Request) -> Answer:
        # A token is for one repository on one host: it must not follow a redirect elsewhere.
        url = request.url
        scope = f"{url.scheme}://{host_of(url)}{url.path.rsplit('/', 2)[0]}"
        answer = self._send(request, self._tokens.get(scope))
        if answer.status == 401 and (token := self._anonymous_token(answer, request.is_brief)):
            self._tokens[scope] = token
            answer = self._send(request, token)
        return answer

    def _anonymous_token(self, refusal: Answer, is_brief: bool) -> str | None:
        scheme, _, fields = refusal.headers.get("WWW-Authenticate", "").partition(" ")
        challenge = dict(re.findall(r'(\w+)="([^"]*)"', fields))
        if scheme.lower() != "bearer" or "realm" not in challenge:
            return None
        realm = _parse_url(challenge.pop("realm"))
        if host_of(realm) != host_of(refusal.url):
            return None  # Ollama would refuse to go there, so the pull would fail
        answer = self._send(_Request(realm.copy_merge_params(challenge), {}, is_brief=is_brief))
        try:
            grant = json.loads(answer.body)
        except ValueError:
            return None
        token = grant.get("token") or grant.get("access_token") if isinstance(grant, dict) else None
        return token if isinstance(token, str) and re.fullmatch(r"[!-~]+", token) else None

    def _send(self, request: _Request, token: str | None = None) -> Answer:
        url, headers, limit, _, is_brief = request
        patience = BRIEF if is_brief else PATIENT
        if token:
            headers = headers | {"Authorization": f"Bearer {token}"}
        if url.scheme == "https":
            self._load_authorities()
        deadline = time.monotonic() + patience.total_seconds
        body = bytearray()
        try:
            with self._client.stream(
                "GET", url, headers=headers, timeout=patience.silence_seconds
            ) as response:
                # In place of a range, a 200 brings the whole model.
                if response.status_code != (206 if "Range" in headers else 200):
                    limit = _MAX_ERROR_BYTES
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > limit:
                        break
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("too slow")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _explain(error, url) from None
        return Answer(response.status_code, response.headers, bytes(body[: limit + 1]), url)

    def _load_authorities(self) -> None:
        """The system's, which Ollama also uses. Reading them is slow, so plain HTTP never does."""
        with self._tls_lock:
            if not self._has_authorities:
                self._tls.load_default_certs()
                self._has_authorities = True


class _DroppedError(RegistryError):
    """A connection broke in use, which is worth another try."""


def host_of(url: httpx.URL) -> str:
    """All of a URL that a message may show: the rest can hold a password or a signature."""
    return url.netloc.decode()


def _parse_url(text: Address) -> httpx.URL:
    try:
        return httpx.URL(text)
    except httpx.InvalidURL:
        raise RegistryError(
            "A registry's address, or one that it redirects to, is not a valid URL. "
            "Check its host and port."
        ) from None


def is_download_link(url: httpx.URL) -> bool:
    """False if a redirect only leads on to a registry, as from hf.co to huggingface.co."""
    is_registry = url.path.startswith("/v2/") or url.host in HUGGING_FACE_HOSTS
    return bool(url.query) or not is_registry  # a signature is in the query


def _explain(error: Exception, url: httpx.URL) -> RegistryError:
    host = host_of(url)
    hide({name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")})
    said = re.sub(r"\S*(://|@)\S*", "...", without_credentials(str(error)))  # or a signed link
    detail = said.rstrip(".") or type(error).__name__
    if isinstance(error, httpx.TimeoutException):
        return RegistryError(f"{host} timed out. Check the network, and try again.")
    if isinstance(error, httpx.ProxyError):
        return RegistryError(
            f"The proxy would not connect to {host} ({detail}). Check HTTPS_PROXY."
        )
    if re.search("certificate (has expired|is not yet valid)", detail):
        return RegistryError(
            f"The certificate of {host} is out of date ({detail}). Check this machine's clock; if "
            "that is right, the certificate must be renewed."
        )
    if re.search("(Hostname|IP address) mismatch", detail):
        return RegistryError(
            f"The certificate of {host} is for another name ({detail}). Use a name that it lists, "
            "and check that no proxy or login page answers in its place."
        )
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        return RegistryError(
            f"The certificate of {host} is not trusted ({detail}). Add its authority to the "
            "system's certificates, or name it in SSL_CERT_FILE."
        )
    if "[SSL" in detail:
        return RegistryError(
            f"{host} did not answer with TLS ({detail}). If it speaks plain HTTP, write http:// "
            "before its name."
        )
    if isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError):
        return _DroppedError(f"The connection to {host} broke ({detail}). Try again.")
    return RegistryError(f"{host} cannot be reached ({detail}). Check the address and the network.")
