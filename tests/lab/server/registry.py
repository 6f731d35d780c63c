"""A model registry that real Ollama can pull from."""

import hashlib
import json
import re
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode

from tests.lab.server.replies import NOT_FOUND, Reply, redirect

MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
LIST_TYPE = "application/vnd.ollama.manifest.list.v2+json"
WEIGHTS_TYPE = "application/vnd.ollama.image.model"

_NEEDS_NEWER_OLLAMA = Reply(b"this model needs a newer Ollama\n", HTTPStatus.PRECONDITION_FAILED)
_WRONG_RANGE = Reply(b"the link was signed for another range\n", HTTPStatus.FORBIDDEN)


class Registry:
    """Serves an Ollama model store. Changes stay in memory, so the store can be shared."""

    def __init__(self, store: Path, storage_url: str) -> None:
        #: As on Hugging Face, a redirect that was asked for with a Range serves only that Range.
        self.signs_ranges = True
        self._storage_url = storage_url
        self._lists: dict[str, bytes] = {}
        self._manifests: dict[str, bytes] = {}
        self._blobs: dict[str, Path | bytes] = {}
        self.add_store(store)

    def add_store(self, store: Path) -> None:
        """Offer every model of a store, with its blobs read from disk."""
        self._manifests |= {
            f"{path.parent.parent.name}/{path.parent.name}:{path.name}": path.read_bytes()
            for path in store.glob("manifests/*/*/*/*")
        }
        self._blobs |= {path.name.replace("-", ":"): path for path in store.glob("blobs/*")}

    def manifest(self, name: str) -> dict[str, Any]:
        """A tag's plain manifest. For a child of a list, name the tag that it was made from."""
        manifest: dict[str, Any] = json.loads(self._manifests[_full_name(name)])
        return manifest

    def weights_digest(self, name: str) -> str:
        layers = self.manifest(name)["layers"]
        return next(str(layer["digest"]) for layer in layers if layer["mediaType"] == WEIGHTS_TYPE)

    def weights_path(self, name: str) -> str:
        """Where the bytes of a model's weights are served: for faults and the request log."""
        return f"/storage/{self.weights_digest(name)}"

    def tag(self, name: str, *, like: str) -> None:
        """Publish a new tag, or move an old one, with the content of another."""
        self._set(name, *self._get(like))

    def untag(self, name: str) -> None:
        self._get(name)  # A misspelled name must not pass.
        self._set(name, None, None)

    def publish(self, name: str, manifest: dict[str, Any]) -> None:
        self._set(name, json.dumps(manifest).encode(), None)

    def publish_list(
        self, name: str, children: Mapping[str, str], *, plain: str | None = None
    ) -> None:
        """Publish a manifest list, whose child for each runner is the manifest of another tag.

        Clients that do not accept lists get the manifest of the tag `plain`, or else HTTP 412.
        """
        entries = [
            {
                "mediaType": MANIFEST_TYPE,
                "digest": self.add_blob(self._manifests[_full_name(tag)]),
                "runner": runner,
                "format": "safetensors" if runner == "mlx" else "gguf",
            }
            for runner, tag in children.items()
        ]
        listing = {"schemaVersion": 2, "mediaType": LIST_TYPE, "manifests": entries}
        manifest = self._manifests[_full_name(plain)] if plain else None
        self._set(name, manifest, json.dumps(listing).encode())

    def add_blob(self, content: bytes) -> str:
        """Return the digest by which a manifest given to `publish` can name this content."""
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self._blobs[digest] = content
        return digest

    def answer(
        self, method: str, path: str, query: str = "", *, accept: str = "", span: str | None = None
    ) -> Reply:
        """`accept` and `span` are the request's Accept and Range headers."""
        if match := re.fullmatch(r"/v2/(.+)/manifests/([^/]+)", path):
            return self._answer_for_tag(f"{match[1]}:{match[2]}", accept)
        if match := re.fullmatch(r"(/v2/.+/blobs|/storage)/([^/]+)", path):
            location, digest = match.groups()
            if digest not in self._blobs:
                return NOT_FOUND
            if parse_qs(query).get("range", [span]) != [span]:
                return _WRONG_RANGE
            if method == "HEAD" or location == "/storage":
                return Reply(self._blobs[digest])
            signature = f"?{urlencode({'range': span})}" if span and self.signs_ranges else ""
            return redirect(f"{self._storage_url}/storage/{digest}{signature}")
        return NOT_FOUND

    def _answer_for_tag(self, name: str, accept: str) -> Reply:
        listing = self._lists.get(name)
        if listing and LIST_TYPE in accept:
            return Reply(listing, headers={"Content-Type": LIST_TYPE})
        if manifest := self._manifests.get(name):
            return Reply(manifest, headers={"Content-Type": MANIFEST_TYPE})
        return _NEEDS_NEWER_OLLAMA if listing else NOT_FOUND

    def _get(self, name: str) -> tuple[bytes | None, bytes | None]:
        """A tag's plain manifest and its list, of which it has at least one."""
        documents = self._manifests.get(_full_name(name)), self._lists.get(_full_name(name))
        if not any(documents):
            raise KeyError(name)
        return documents

    def _set(self, name: str, manifest: bytes | None, listing: bytes | None) -> None:
        for documents, document in ((self._manifests, manifest), (self._lists, listing)):
            if document:
                documents[_full_name(name)] = document
            else:
                documents.pop(_full_name(name), None)


def _full_name(name: str) -> str:
    """Fill in Ollama's defaults.

    >>> _full_name("smol")
    'library/smol:latest'
    """
    name = name if "/" in name else f"library/{name}"
    return name if ":" in name else f"{name}:latest"
