"""One repository's tags and files, from its registry or from what the registry said before."""

import hashlib
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from operator import methodcaller
from typing import TYPE_CHECKING

from ollama_deploy.errors import DeployError, NeedsNewerOllamaError, ShardedError, UnusableListError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models import cache
from ollama_deploy.models.gguf import Header
from ollama_deploy.models.heads import spelled_out
from ollama_deploy.models.manifest import LISTS_SINCE, Layer, Manifest, TagConfig, resolve
from ollama_deploy.models.names import ModelName
from ollama_deploy.versions import Version

if TYPE_CHECKING:  # they import httpx, which an offline run must not pay for
    from ollama_deploy.models.registry import Registry
    from ollama_deploy.models.transport import Transport

_REUSE_SECONDS = 24 * 3600
# A repository has a record for the releases that read manifest lists, and one for those that do
# not. An older ollama-deploy kept one for both, which is read but never written.
_WITH_LISTS, _WITHOUT_LISTS, _UNDIVIDED = " lists", " plain", ""


class NotCachedError(DeployError):
    """The question was never put to the registry, and cannot be now."""


class _TagAnswers(Frozen):
    """By tag, the answers that depend on when they were asked. All else is cached by digest."""

    digests: dict[str, str | None] = {}  # of a manifest or a list; None if there was no such tag
    obstacles: dict[str, str] = {}  # why a tag that exists cannot be pulled
    stems: dict[str, tuple[str, ...]] = {}  # the stems that last held a tag's weights
    former_stems: dict[str, tuple[str, ...]] = {}  # and those that did before it moved
    asked_at: dict[str, float] = {}  # when the registry last answered for a tag


class Repository:
    """Without a registry, it repeats the recorded answers, so one search serves both cases."""

    def __init__(self, name: ModelName, version: Version, http: "Transport | None" = None) -> None:
        self.name = name
        self._path = f"{name.host}/{name.namespace}/{name.model}".lower()
        audience = _WITH_LISTS if version >= LISTS_SINCE else _WITHOUT_LISTS
        self._key = self._path + audience
        self._before, self._now = self._record(audience), _TagAnswers()
        if name.tag not in self._before.digests:
            # Without their times, these answers serve only when the registry cannot be asked.
            older = self._record(_UNDIVIDED).replace(asked_at={})
            self._before = older if name.tag in older.digests else self._before
        self.was_described = any(
            map(self._before.digests.get, (name.tag, spelled_out(name.tag) or ""))
        )
        self._answers = self._now if http else self._before
        self.map = http.pool.map if http else map  # concurrent if there is a registry to wait for
        self._registry: Registry | None = None
        if http:
            from ollama_deploy.models import registry

            self._registry = registry.Registry(http, name, has_fallback=self.was_described)

    def manifest(self, tag: str) -> Manifest | None:
        """What the release would pull for a tag: its manifest, or one out of its list."""
        if tag in self._answers.digests:
            digest = self._answers.digests[tag]
            return self._resolve(self._blob("manifests", digest), tag) if digest else None
        if self._registry is None:
            raise NotCachedError(tag)
        self._now.asked_at[tag] = time.time()
        document = self._registry.manifest(tag)
        if document is None:
            self._now.digests[tag] = None
            return None
        manifest = self._resolve(document, tag)
        digest = hashlib.sha256(document).hexdigest()
        cache.get_or_fetch("manifests", digest, lambda: document)
        if manifest.digest != digest:
            cache.update("lists", f"{self._key} {manifest.digest}", lambda _: document)
        self._now.digests[tag] = digest
        return manifest

    def reuse_recent_answers(self, is_exempt: Callable[[str], bool]) -> None:
        """Unless the named tag has moved, do not ask again what was answered in the last day."""
        before, named = self._before, self.name.tag
        if self._registry is None or self._now.digests[named] != before.digests.get(named):
            return
        for tag, digest in before.digests.items():
            is_recent = 0 <= time.time() - before.asked_at.get(tag, 0) < _REUSE_SECONDS
            is_whole = digest is None or cache.get("manifests", digest) is not None
            if is_recent and is_whole and tag not in before.obstacles and not is_exempt(tag):
                self._now.digests.setdefault(tag, digest)

    def probe(self, tag: str) -> Manifest | None:
        """Like `manifest`, but a tag that Ollama cannot pull is noted and passed over."""
        try:
            return self.manifest(tag)
        except (ShardedError, NeedsNewerOllamaError, UnusableListError) as error:
            self._now.digests[tag] = None
            self._now.obstacles[tag] = str(error)
            return None

    def probe_all(self, tags: Collection[str]) -> dict[str, Manifest | None]:
        return dict(zip(tags, self.map(self.probe, tags), strict=True))

    def obstacle(self, tag: str) -> str | None:
        return self._answers.obstacles.get(tag)

    def listed_tags(self) -> list[str]:
        return self._registry.tags() if self._registry else []

    def known_tags(self) -> list[str]:
        return [tag for tag, digest in self._before.digests.items() if digest]

    def manifest_by_digest(self, digest: str) -> Manifest | None:
        """A manifest that was read before, by the digest that a host reports for it."""
        # Its list comes first, since that may be all that names its runner.
        parent = cache.get("lists", f"{self._key} {digest}")
        for document in filter(None, (parent, cache.get("manifests", digest))):
            with suppress(NotCachedError):
                return self._resolve(document, self.name.tag, may_fetch=False)
        return None

    def has_header(self, layer: Layer) -> bool:
        return cache.get("headers", layer.digest) is not None

    def header(self, layer: Layer, source: str) -> Header:
        def fetch(registry: "Registry") -> bytes:
            header = registry.header(layer, source)
            cache.update("templates", layer.digest, lambda _: header.chat_template.encode())
            return header.model_dump_json().encode()

        return Header.model_validate_json(self._blob("headers", layer.digest, fetch))

    def chat_template(self, layer: Layer, source: str) -> str:
        """It is cached with the header, unless an older ollama-deploy read that."""

        def fetch(registry: "Registry") -> bytes:
            return registry.header(layer, source).chat_template.encode()

        return self._blob("templates", layer.digest, fetch).decode()

    def document(self, layer: Layer) -> bytes:
        return self._blob("documents", layer.digest, lambda remote: remote.document(layer.digest))

    def config(self, manifest: Manifest) -> TagConfig:
        document = self.document(manifest.config) if manifest.config else b"{}"
        return TagConfig.parse(document, self.name.repository)

    def stems(self) -> tuple[str, ...]:
        return self._before.stems.get(self.name.tag, ())

    def replace_stems(self, stems: Sequence[str]) -> tuple[str, ...]:
        """Record the named tag's stems. Returns those that it had before it moved."""
        tag = self.name.tag
        # From every record, because a host keeps its tags when its Ollama is replaced.
        earlier = dict.fromkeys(
            stem
            for record in map(self._record, (_WITH_LISTS, _WITHOUT_LISTS, _UNDIVIDED))
            for stem in (*record.stems.get(tag, ()), *record.former_stems.get(tag, ()))
        )
        self._now.stems[tag] = tuple(stems)
        self._now.former_stems[tag] = tuple(stem for stem in earlier if stem not in stems)
        return self._now.former_stems[tag]

    def save(self) -> None:
        """Record a finished search. Half of one could pair a moved tag with its old quants."""

        def merge(saved: bytes | None) -> bytes:
            old, new = _TagAnswers.model_validate_json(saved or "{}"), self._now
            answers = {tag: digest for tag, digest in new.digests.items() if tag in new.asked_at}
            standing = {tag: why for tag, why in old.obstacles.items() if tag not in answers}
            merged = {field: values | getattr(new, field) for field, values in old}
            merged |= {"digests": old.digests | answers, "obstacles": standing | new.obstacles}
            return _TagAnswers(**merged).model_dump_json().encode()

        if self._registry:
            cache.update("repositories", self._key, merge)

    def _record(self, audience: str) -> _TagAnswers:
        saved = cache.get("repositories", self._path + audience)
        return _TagAnswers.model_validate_json(saved or "{}")

    def _resolve(self, document: bytes, tag: str, *, may_fetch: bool = True) -> Manifest:
        def read_child(digest: str) -> bytes:
            fetch = methodcaller("document", f"sha256:{digest}") if may_fetch else None
            return self._blob("manifests", digest, fetch)

        return resolve(document, str(self.name.with_tag(tag)), read_child)

    def _blob(
        self, kind: str, digest: str, fetch: Callable[["Registry"], bytes] | None = None
    ) -> bytes:
        if fetch and (registry := self._registry):
            return cache.get_or_fetch(kind, digest, lambda: fetch(registry))
        if (content := cache.get(kind, digest)) is None:
            raise NotCachedError(digest)
        return content
