"""One repository's tags and files, from its registry or from what the registry said before."""

import hashlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.cache import Cache
from ollama_deploy.models.errors import NeedsNewerOllamaError, ShardedError, UnusableListError
from ollama_deploy.models.gguf import Header
from ollama_deploy.models.lists import is_list, read_list
from ollama_deploy.models.manifest import Layer, Manifest, parse_manifest
from ollama_deploy.models.names import ModelName
from ollama_deploy.models.release import Release

if TYPE_CHECKING:  # it imports httpx, which an offline run must not pay for
    from ollama_deploy.models.registry import Registry

Item = TypeVar("Item")
Result = TypeVar("Result")

_REUSE_SECONDS = 24 * 3600
# A repository has a record for the releases that read manifest lists, and one for those that do
# not. An older ollama-deploy kept one for both, which is read but never written.
_WITH_LISTS, _WITHOUT_LISTS, _UNDIVIDED = " lists", " plain", ""


class NotCachedError(DeployError):
    """The question was never put to the registry, and cannot be now."""


class _Record(Frozen):
    """By tag, the answers that depend on when they were asked. All else is cached by digest."""

    digests: dict[str, str | None]  # of a manifest or a list; None if there was no such tag
    obstacles: dict[str, str]  # why a tag that exists cannot be pulled
    stems: dict[str, tuple[str, ...]]  # the stems that last held a tag's weights
    former_stems: dict[str, tuple[str, ...]]  # and those that did before it moved
    asked_at: dict[str, float] = {}  # when the registry last answered for a tag


class Repository:
    """Without a registry, it repeats the recorded answers, so one search serves both cases."""

    def __init__(self, name: ModelName, cache: Cache, release: Release) -> None:
        self.name = name
        self._cache = cache
        self._path = f"{name.host}/{name.namespace}/{name.model}".lower()
        audience = _WITH_LISTS if release.reads_lists else _WITHOUT_LISTS
        self._key = self._path + audience
        self._before = self._record(audience)
        if name.tag not in self._before.digests:
            # Without their times, these answers serve only when the registry cannot be asked.
            older = self._record(_UNDIVIDED).model_copy(update={"asked_at": {}})
            self._before = older if name.tag in older.digests else self._before
        self._now = _parse_record(None)
        self._registry: Registry | None = None
        self._pool: Executor | None = None

    def connect(self, registry: "Registry", pool: Executor) -> None:
        self._registry, self._pool = registry, pool

    def was_described(self, tag: str) -> bool:
        return self._before.digests.get(tag) is not None

    def each(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Map concurrently if there is a registry to wait for."""
        return list(self._pool.map(function, items) if self._pool else map(function, items))

    def manifest(self, tag: str) -> Manifest | None:
        """What the release would pull for a tag: its manifest, or one out of its list."""
        if self._registry is None or tag in self._now.digests:
            return self._recorded_manifest(tag)
        self._now.asked_at[tag] = time.time()
        document = self._registry.manifest(tag)
        if document is None:
            self._now.digests[tag] = None
            return None
        manifest = self._resolve(document, tag)
        digest = hashlib.sha256(document).hexdigest()
        self._cache.get_or_fetch("manifests", digest, lambda: document)
        if manifest.digest != digest:
            self._cache.update("lists", f"{self._key} {manifest.digest}", lambda _: document)
        self._now.digests[tag] = digest
        return manifest

    def reuse_recent_answers(self, named: str, is_exempt: Callable[[str], bool]) -> None:
        """Unless the named tag has moved, do not ask again what was answered in the last day."""
        before = self._before
        if self._registry is None or self._now.digests[named] != before.digests.get(named):
            return
        for tag, digest in before.digests.items():
            is_recent = 0 <= time.time() - before.asked_at.get(tag, 0) < _REUSE_SECONDS
            is_whole = digest is None or self._cache.get("manifests", digest) is not None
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

    def obstacle(self, tag: str) -> str | None:
        return (self._now if self._registry else self._before).obstacles.get(tag)

    def listed_tags(self) -> list[str]:
        return self._registry.tags() if self._registry else []

    def known_tags(self) -> list[str]:
        return [tag for tag, digest in self._before.digests.items() if digest]

    def manifest_by_digest(self, digest: str) -> Manifest | None:
        """A manifest that was read before, by the digest that a host reports for it."""
        # Its list comes first, since that may be all that names its runner.
        parent = self._cache.get("lists", f"{self._key} {digest}")
        for document in filter(None, (parent, self._cache.get("manifests", digest))):
            with suppress(NotCachedError):
                return self._resolve(document, self.name.tag, may_fetch=False)
        return None

    def has_header(self, layer: Layer) -> bool:
        return self._cache.get("headers", layer.digest) is not None

    def header(self, layer: Layer, source: str) -> Header:
        def fetch(registry: "Registry") -> bytes:
            return registry.header(layer, source).model_dump_json().encode()

        return Header.model_validate_json(self._blob("headers", layer.digest, fetch))

    def document(self, layer: Layer) -> bytes:
        return self._blob(
            "documents", layer.digest, lambda registry: registry.document(layer.digest)
        )

    def stems(self, tag: str) -> tuple[str, ...]:
        return self._before.stems.get(tag, ())

    def former_stems(self, tag: str) -> tuple[str, ...]:
        return self._now.former_stems.get(tag, ())

    def remember_stems(self, tag: str, stems: Sequence[str]) -> None:
        # From every record, because a host keeps its tags when its Ollama is replaced.
        earlier = dict.fromkeys(
            stem
            for record in map(self._record, (_WITH_LISTS, _WITHOUT_LISTS, _UNDIVIDED))
            for stem in (*record.stems.get(tag, ()), *record.former_stems.get(tag, ()))
        )
        self._now.stems[tag] = tuple(stems)
        self._now.former_stems[tag] = tuple(stem for stem in earlier if stem not in stems)

    def save(self) -> None:
        """Record a finished search. Half of one could pair a moved tag with its old quants."""

        def merge(saved: bytes | None) -> bytes:
            old, new = _parse_record(saved), self._now
            answers = {tag: digest for tag, digest in new.digests.items() if tag in new.asked_at}
            standing = {tag: why for tag, why in old.obstacles.items() if tag not in answers}
            merged = _Record(
                digests=old.digests | answers,
                obstacles=standing | new.obstacles,
                stems=old.stems | new.stems,
                former_stems=old.former_stems | new.former_stems,
                asked_at=old.asked_at | new.asked_at,
            )
            return merged.model_dump_json().encode()

        self._cache.update("repositories", self._key, merge)

    def _record(self, audience: str) -> _Record:
        return _parse_record(self._cache.get("repositories", self._path + audience))

    def _resolve(self, document: bytes, tag: str, *, may_fetch: bool = True) -> Manifest:
        def read_child(digest: str) -> bytes:
            if not may_fetch:
                return self._cached("manifests", digest)
            return self._blob(
                "manifests", digest, lambda registry: registry.document(f"sha256:{digest}")
            )

        source = str(self.name.with_tag(tag))
        if is_list(document):
            return read_list(document, source, read_child)
        return parse_manifest(document, source)

    def _recorded_manifest(self, tag: str) -> Manifest | None:
        digests = (self._now if self._registry else self._before).digests
        if tag not in digests:
            raise NotCachedError(tag)
        digest = digests[tag]
        return None if digest is None else self._resolve(self._cached("manifests", digest), tag)

    def _blob(self, kind: str, digest: str, fetch: Callable[["Registry"], bytes]) -> bytes:
        if registry := self._registry:
            return self._cache.get_or_fetch(kind, digest, lambda: fetch(registry))
        return self._cached(kind, digest)

    def _cached(self, kind: str, digest: str) -> bytes:
        content = self._cache.get(kind, digest)
        if content is None:
            raise NotCachedError(digest)
        return content


def _parse_record(saved: bytes | None) -> _Record:
    if saved is None:
        return _Record(digests={}, obstacles={}, stems={}, former_stems={})
    return _Record.model_validate_json(saved)
