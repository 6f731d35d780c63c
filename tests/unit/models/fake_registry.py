"""A model registry on loopback, with switches for the ways in which real ones fail."""

import contextlib
import hashlib
import itertools
import json
import math
import re
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode

LIST_TYPE = "application/vnd.ollama.manifest.list.v2+json"
MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"


class FakeRegistry(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.manifests = {}  # by "namespace/model:tag"
        self.lists = {}  # likewise, for the clients that accept lists
        self.blobs = {}
        self.requests = []  # (path, headers)
        self.bytes_sent = 0
        self.faults = {}  # a pattern for paths: a function that gives (status, body), or None
        self.latency_seconds = 0
        self.redirect_status = 307
        self.link_uses = math.inf  # how many requests a download link serves before it expires
        self.expired_status = 403
        self.links = Counter()  # how often each has been used
        self.serials = itertools.count()
        self.honours_range = True
        self.max_range_bytes = 1 << 40
        self.lists_tags = False
        self.token = None
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def push(self, name, weights=None, *, config=None, runner=None, **layers):
        """Publish a tag, and return its manifest's digest."""
        if weights is not None:
            layers = {"model": weights, **layers}
        manifest = {
            "schemaVersion": 2,
            "config": self._store(json.dumps(config or {}).encode(), "config"),
            "layers": [self._store(content, kind) for kind, content in layers.items()],
        }
        document = json.dumps(manifest | ({"runner": runner} if runner else {})).encode()
        self.manifests[name if "/" in name else f"library/{name}"] = document
        return hashlib.sha256(document).hexdigest()

    def entry(self, runner, name):
        """A list's reference to the manifest of a library tag."""
        digest = self.add_blob(self.manifests[f"library/{name}"])
        return {"mediaType": MANIFEST_TYPE, "digest": digest, "runner": runner, "format": "gguf"}

    def push_list(self, name, *entries):
        """Publish a list. Clients that do not accept it get what `push` gave the name, if any."""
        listing = {"schemaVersion": 2, "mediaType": LIST_TYPE, "manifests": entries}
        self.lists[f"library/{name}"] = json.dumps(listing).encode()

    def add_blob(self, content):
        return self._store(content, "")["digest"]

    def fail(self, pattern, status, body=b""):
        self.faults[pattern] = lambda: (status, body)

    def header_reads(self):
        """The digest of the blob, for every time that one was read from its start."""
        return [
            path.removeprefix("/storage/").partition("?")[0]
            for path, headers in self.requests
            if path.startswith("/storage/") and headers.get("Range", "").startswith("bytes=0-")
        ]

    def _store(self, content, kind):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self.blobs[digest] = content
        media_type = f"application/vnd.ollama.image.{kind}"
        return {"mediaType": media_type, "digest": digest, "size": len(content)}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # clients hang up on unwanted bodies
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        registry = self.server
        registry.requests.append((self.path, self.headers))
        time.sleep(registry.latency_seconds)
        status, body, *headers = self._fault() or self._answer()
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        registry.bytes_sent += len(body)
        self.wfile.write(body)

    def _fault(self):
        for pattern, fault in self.server.faults.items():
            if re.search(pattern, self.path):
                return fault()
        return None

    def _answer(self):
        registry = self.server
        if self.path.startswith("/token"):
            return 200, json.dumps({"token": registry.token}).encode()
        if self.path.startswith("/storage/"):
            digest, _, query = self.path.removeprefix("/storage/").partition("?")
            return self._refusal_of_link(parse_qs(query)) or self._blob(digest)
        if registry.token and self.headers["Authorization"] != f"Bearer {registry.token}":
            return 401, b"", ("WWW-Authenticate", f'Bearer realm="{registry.url}/token",scope="x"')

        repository, kind, reference = self.path.removeprefix("/v2/").rsplit("/", 2)
        if kind == "blobs":
            # As on Hugging Face, a link that was asked for with a Range is good for that one only.
            signed = {"range": self.headers.get("Range", ""), "serial": next(registry.serials)}
            query = urlencode({"key": "s3cret", **signed})
            storage = f"http://localhost:{registry.server_port}/storage/{reference}?{query}"
            return registry.redirect_status, b"", ("Location", storage)
        if kind == "tags" and registry.lists_tags:
            names = (name.partition(":") for name in registry.manifests)
            tags = [tag for owner, _, tag in names if owner == repository]
            return 200, json.dumps({"tags": tags}).encode()
        lists = registry.lists if LIST_TYPE in self.headers.get("Accept", "") else {}
        manifest = (registry.manifests | lists).get(f"{repository}:{reference}")
        return (200, manifest) if manifest else (404, b"")

    def _refusal_of_link(self, signed):
        self.server.links[self.path] += 1
        if self.server.links[self.path] > self.server.link_uses:
            return self.server.expired_status, b""
        if "range" in signed and signed["range"] != [self.headers["Range"]]:
            return 403, b""
        return None

    def _blob(self, digest):
        blob = self.server.blobs.get(digest)
        if blob is None:
            return 404, b""
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not span or not self.server.honours_range:
            return 200, blob
        start = int(span[1])
        part = blob[start : min(int(span[2]) + 1, start + self.server.max_range_bytes)]
        return 206, part, ("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(blob)}")
