"""Pull one tag through the API, without trusting Ollama to notice a stall or a full disk."""

from __future__ import annotations

import hashlib
import http.client
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field

from ansible.module_utils.urls import open_url

from .api import Api, ApiError
from .certificates import TRUST_ON_HOST, certificate_remedy
from .progress import Progress, gigabytes
from .store import SMALL_BLOB_BYTES, Store, find_downloads
from .system import Facts, HostError

# Errors that another try will not cure, with what will.
FINAL_ERRORS = {
    "no space left": "Free some room or set ollama_models_dir. The next run resumes the download.",
    "file does not exist": "The registry has no such tag. Check its name in ollama_models.",
    "permission denied": "The service's user cannot write the store. Run with the `server` tag.",
    "newer version": "Raise ollama_version.",
    "unauthorized": "The registry wants a login that this server does not have.",
}
# Ollama reads the authorities once, and a container has its own.
TRUST = (
    f"{TRUST_ON_HOST} and `systemctl restart ollama`; or name its file in SSL_CERT_FILE in "
    "ollama_environment. Under Docker, put that file in the store and name it as /models/FILE"
)


@dataclass
class Pull:
    api: Api
    store: Store
    model: Facts
    stall_seconds: int
    progress: Progress
    furthest_bytes: int = 0
    cleared: set[str] = field(default_factory=set)  # downloads that were broken, and start afresh

    def run(self, tries: int) -> set[str]:
        """Returns the tag's blobs. A try that got further than any before it is not counted."""
        self._require_room()
        small = [d for d, size in self.model["blobs"].items() if size < SMALL_BLOB_BYTES]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._hand_over, (d for d in small if not self.store.stamp(d))))
        failures = 0
        while True:
            present, before = self.store.sizes(), self.furthest_bytes
            try:
                pulled = self._try_once()
            except ApiError as error:
                if not self._clear_broken_downloads(error):
                    failures = failures + 1 if self.furthest_bytes <= before else 1
                    self._give_up_or_wait(error, failures, tries)
                continue
            # Ollama hashes only what this very try fetched. Whatever else is there, we hash.
            for digest in pulled - present.keys():
                self.store.trust(digest)
            return pulled

    def _hand_over(self, digest: str) -> None:
        """Ollama fetches blobs in turn, and takes a second over each however small it is.

        So the small ones are fetched together and given to it. It fetches any that this misses.
        """
        server = http.client.HTTPConnection(self.api.address, timeout=5)
        with suppress(OSError, ValueError, http.client.HTTPException), closing(server):
            with open_url(f"{self.model['blobs_url']}/{digest}", timeout=5) as reply:
                content = reply.read(SMALL_BLOB_BYTES)
            if f"sha256:{hashlib.sha256(content).hexdigest()}" == digest:
                server.request("POST", f"/api/blobs/{digest}", content)
                server.getresponse().read()

    def _clear_broken_downloads(self, error: ApiError) -> bool:
        """Only after a failure, since a live download's notes are empty while they are written."""
        if _remedy(error):
            return False
        downloads = find_downloads(self.store)
        # The offline catalogue does not know a tag's blobs.
        ours = downloads.keys() & (self.model["blobs"] or downloads)
        broken = {digest for digest in ours - self.cleared if downloads[digest].is_broken}
        for digest in broken:
            self.progress.report(f"the download of {digest[7:19]} is broken, so it starts again")
            with self.store.writing():
                downloads[digest].remove()
        self.cleared |= broken
        return bool(broken)

    def _require_room(self) -> None:
        held = {d: found.downloaded_bytes for d, found in find_downloads(self.store).items()}
        held |= self.store.sizes()
        needed = sum(max(size - held.get(d, 0), 0) for d, size in self.model["blobs"].items())
        free = self.store.filesystem()["free_bytes"]
        if needed > free:
            raise HostError(
                f"{self.model['tag']} needs {gigabytes(needed)} more, but {self.store.root} has "
                f"{gigabytes(free)} free. Free some room or set ollama_models_dir."
            )

    def _try_once(self) -> set[str]:
        tag, total = self.model["tag"], sum(self.model["blobs"].values())
        fetched: dict[str, int] = {}
        for fetched in self.api.pull(tag, self.model["insecure"], self.stall_seconds):
            done = sum(fetched.values())
            self.furthest_bytes = max(self.furthest_bytes, done)
            if 0 < total <= done:
                self.progress.report(f"Ollama is checking its download of {tag}")
            elif done:  # A resumed download reports nothing done until it has started.
                self.progress.advance(f"pulling {tag}", done / total if total else 0, total)
        return set(fetched)

    def _give_up_or_wait(self, error: ApiError, failures: int, tries: int) -> None:
        remedy = _remedy(error)
        if remedy is None and failures >= tries:
            advice = "Check that the host can reach the registry. The next run resumes the pull."
            if "digest mismatch" in str(error):
                advice = "The file arrives damaged. Check the registry's copy, and any proxy."
            remedy = f"Gave up after {tries} {'try' if tries == 1 else 'tries'}. {advice}"
        if remedy:
            raise HostError(f"Could not pull {self.model['tag']}: {error}. {remedy}") from error
        self.progress.report(f"retrying {self.model['tag']}: {error}")
        time.sleep(min(2**failures, 60))


def _remedy(error: ApiError) -> str | None:
    known = (remedy for sign, remedy in FINAL_ERRORS.items() if sign in str(error).lower())
    return certificate_remedy(str(error), TRUST) or next(known, None)
