"""The registry protocol: manifests, small blobs, and the start of a large one by HTTP Range."""

import hashlib
import json
import re
from typing import Any

from ollama_deploy.errors import NeedsNewerOllamaError, RegistryError, ShardedError
from ollama_deploy.models.gguf import Header, read_header
from ollama_deploy.models.manifest import LIST_TYPE, LISTS_SINCE, MANIFEST_TYPE, Layer, is_list
from ollama_deploy.models.names import HUGGING_FACE_HOSTS, ModelName
from ollama_deploy.models.transport import Address, Answer, Transport, host_of, is_download_link

_HOW_TO_UPGRADE = "Set ollama_version (or --ollama-version) to a newer release, or use another tag."


class Registry:
    """One repository in a registry. After one failure it fails at once, without more waits."""

    def __init__(self, http: Transport, name: ModelName, *, has_fallback: bool) -> None:
        self._http = http
        self._name = name
        scheme = "http" if name.insecure else "https"
        self._base = f"{scheme}://{name.host}/v2/{name.namespace}/{name.model}"
        self._has_fallback = has_fallback
        self._failure: RegistryError | None = None

    def manifest(self, tag: str) -> bytes | None:
        """A manifest or a list. None only if the registry says that there is no such tag."""
        name = self._name.with_tag(tag)
        reads_lists = self._http.version >= LISTS_SINCE
        headers = {"Accept": f"{LIST_TYPE}, {MANIFEST_TYPE}" if reads_lists else MANIFEST_TYPE}
        answer = self._get(f"{self._base}/manifests/{tag}", headers, is_brief=self._has_fallback)
        if answer.status == 200:
            # A mirror may ignore Accept. An older Ollama would take the list for an empty model.
            if not reads_lists and is_list(answer.body):
                raise NeedsNewerOllamaError(
                    f"{name} needs Ollama 0.40 or later, not {self._http.release}: {name.host} "
                    f"has it only as a manifest list. {_HOW_TO_UPGRADE}"
                )
            return answer.body
        if answer.status == 400 and b"shard" in answer.body.lower():
            raise ShardedError(str(name))
        # Hugging Face says 400 for a quant that a repository lacks, and so do its mirrors.
        lacks_quant = name.host in HUGGING_FACE_HOSTS or b"specified tag" in answer.body
        if answer.status == 404 or (answer.status == 400 and lacks_quant):
            return None
        if answer.status == 412:
            raise NeedsNewerOllamaError(
                f"{name} needs a newer Ollama than {self._http.release}: {name.host} answered "
                f"HTTP 412. {_HOW_TO_UPGRADE}"
            )
        raise self._refusal(answer, str(name))

    def tags(self) -> list[str]:
        """The repository's tags, or none: Ollama's protocol does not require a listing."""
        answer = self._get(f"{self._base}/tags/list", {}, is_brief=self._has_fallback)
        if answer.is_temporary_failure:
            raise self._refusal(answer, f"the tags of {self._name.repository}")
        try:
            return [tag for tag in json.loads(answer.body)["tags"] if isinstance(tag, str)]
        except (ValueError, LookupError, TypeError):
            return []

    def document(self, digest: str) -> bytes:
        """A small blob, checked against its digest."""
        answer = self._whole_blob(digest)
        if _is_refused_link(answer):
            answer = self._whole_blob(digest)  # the link may have expired, and this gets a new one
        if answer.status != 200:
            raise self._refusal(answer, f"a file of {self._name.repository}", is_blob=True)
        if not _matches(answer, digest):
            raise RegistryError(
                f"{host_of(answer.url)} sent a file of {self._name.repository} that does not "
                f"match its digest, {digest[:19]}. Repair the registry's copy, or try again."
            )
        return answer.body

    def header(self, layer: Layer, source: str) -> Header:
        url = f"{self._base}/blobs/{layer.digest}"
        link: Address | None = self._download_link(url, source)
        position, end_of_blob = 0, layer.size

        def get_range(start: int, end: int) -> Answer:
            nonlocal link
            headers = {"Range": f"bytes={start}-{end - 1}"}
            if link:
                answer = self._get(link, headers, limit=end - start)
                if not _is_refused_link(answer):
                    return answer
                # It has expired, or serves only one request. From now on each range gets its own.
                link = None
            return self._get(url, headers, limit=end - start)

        def read(size: int) -> bytes:
            nonlocal position, end_of_blob
            start, end = position, min(position + size, end_of_blob)
            parts = []
            # A server may send less than was asked for.
            while position < min(end, end_of_blob):
                answer = get_range(position, end)
                if length := self._check_range(answer, position, source):
                    end_of_blob = min(end_of_blob, length)
                parts.append(answer.body)
                position += len(answer.body)
            return b"".join(parts)[: end - start]

        return read_header(read, source)

    def _whole_blob(self, digest: str) -> Answer:
        answer = self._get(f"{self._base}/blobs/{digest}", {})
        if not _matches(answer, digest) and (link := answer.location):
            return self._get(link, {})
        return answer

    def _download_link(self, url: str, source: str) -> Address:
        """Where a blob's bytes are, so that each range need not pass through the registry.

        Like Ollama, this asks without a Range: Hugging Face would sign the link for that one only.
        """
        answer = self._get(url, {}, limit=0, stop_at_link=True)
        if answer.location is None and answer.status != 200:
            raise self._refusal(answer, f"the weights of {source}", is_blob=True)
        return answer.location or answer.url

    def _check_range(self, answer: Answer, start: int, source: str) -> int | None:
        """Refuse anything but the range asked for. Returns the blob's length, if it is given."""
        if answer.status not in (200, 206):
            raise self._refusal(answer, f"the weights of {source}", is_blob=True)
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", answer.headers.get("Content-Range", ""))
        if answer.status == 200 or not span or int(span[1]) != start or not answer.body:
            raise RegistryError(
                f"{host_of(answer.url)} ignores HTTP Range requests, so the header of {source} "
                "cannot be read without downloading the model. Ollama's pull needs them too: "
                "enable them in the registry or its proxy."
            )
        return int(span[2]) if span[2].isdecimal() else None

    def _get(self, url: Address, headers: dict[str, str], **options: Any) -> Answer:
        if self._failure:
            raise self._failure
        try:
            return self._http.get(url, headers, **options)
        except RegistryError as error:
            self._failure = error
            raise

    def _refusal(self, answer: Answer, subject: str, *, is_blob: bool = False) -> RegistryError:
        if is_blob and _is_refused_link(answer) and answer.status != 404:
            advice = (
                f"{self._name.host} allowed the download, but its link to the file was refused. "
                f"Check that no proxy or firewall blocks {host_of(answer.url)}, and try again."
            )
        elif answer.status in (401, 403):
            advice = (
                "It is private, gated or misspelled. ollama-deploy reads registries anonymously: "
                "use a public copy or a mirror."
            )
        elif answer.status == 404:
            advice = "The tag's manifest names a file that the registry lacks. Push the tag again."
        elif answer.status == 429:
            advice = "It is limiting the rate of requests. Wait a while and try again."
        elif answer.status >= 500:
            advice = "The registry has a server error. Try again later."
        else:
            advice = "Check that the address is a model registry's."
        self._failure = RegistryError(
            f"{host_of(answer.url)} answered HTTP {answer.status_line} for {subject}. {advice}"
        )
        return self._failure


def _is_refused_link(answer: Answer) -> bool:
    """Stores differ: a link that is no longer good may get 400, 401, 403, 404 or 410."""
    is_refusal = 400 <= answer.status < 500 and not answer.is_temporary_failure
    return is_refusal and is_download_link(answer.url)


def _matches(answer: Answer, digest: str) -> bool:
    return f"sha256:{hashlib.sha256(answer.body).hexdigest()}" == digest
