"""Pull one tag through the API, without trusting Ollama to notice a stall or a full disk."""

import time
from dataclasses import dataclass, field

from .api import Api, ApiError
from .downloads import find_downloads
from .jobs import Report
from .store import Store
from .system import Facts, HostError

SLOWEST_HASH_BYTES_PER_SECOND = 20e6  # Ollama's closing hash of the download sends no progress

# Errors that another try will not cure, with what will.
FINAL_ERRORS = {
    "no space left": "Free some room or set ollama_models_dir. The next run resumes the download.",
    "file does not exist": "The registry has no such tag. Check its name in ollama_models.",
    "permission denied": "The service's user cannot write the store. Run with the `server` tag.",
    "newer version": "Raise ollama_version.",
    "unauthorized": "The registry wants a login that this server does not have.",
}


@dataclass
class Pull:
    api: Api
    store: Store
    model: Facts
    stall_seconds: int
    report: Report
    furthest_bytes: int = 0
    cleared: set[str] = field(default_factory=set)  # downloads that were broken, and start afresh

    def run(self, tries: int) -> set[str]:
        """Returns the tag's blobs. A try that got further than any before it is not counted."""
        self._require_room()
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

    def _clear_broken_downloads(self, error: ApiError) -> bool:
        """Only after a failure, since a live download's notes are empty while they are written."""
        if _remedy(error):
            return False
        downloads = find_downloads(self.store)
        # The offline catalogue does not know a tag's blobs.
        ours = downloads.keys() & (self.model["blobs"] or downloads)
        broken = {digest for digest in ours - self.cleared if downloads[digest].is_broken}
        for digest in broken:
            self.report(f"the unfinished download of {digest[7:19]} is broken, so it starts again")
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
                f"{self.model['tag']} needs {_gigabytes(needed)} more, but {self.store.root} has "
                f"{_gigabytes(free)} free. Free some room or set ollama_models_dir."
            )

    def _try_once(self) -> set[str]:
        tag, total = self.model["tag"], sum(self.model["blobs"].values())
        request = {"model": tag, "insecure": self.model["insecure"]}
        silence = self.stall_seconds + total / SLOWEST_HASH_BYTES_PER_SECOND
        completed: dict[str, int] = {}
        best, advanced_at, reported_at = 0, time.monotonic(), 0.0
        for message in self.api.stream("/api/pull", request, timeout=silence):
            if message.get("status") == "success":
                return set(completed)
            now = time.monotonic()
            if "digest" in message:
                completed[message["digest"]] = message.get("completed", 0)
            done = sum(completed.values())
            # A retried part makes the count fall and climb again, so only a new best is progress.
            if done > best or "digest" not in message:
                best, advanced_at = max(best, done), now
                self.furthest_bytes = max(self.furthest_bytes, done)
            elif now - advanced_at > self.stall_seconds:
                raise ApiError(f"the download stalled, with no new bytes in {self.stall_seconds} s")
            if now - reported_at > 0.5:
                reported_at = now
                share = f" of {_gigabytes(total)} ({done * 100 // total}%)" if total else ""
                self.report(f"pulling {tag}: {_gigabytes(done)}{share}")
        raise ApiError("the server ended the pull without reporting success")

    def _give_up_or_wait(self, error: ApiError, failures: int, tries: int) -> None:
        remedy = _remedy(error)
        if remedy is None and failures >= tries:
            remedy = (
                f"Gave up after {tries} tries. Check that the host can reach the registry, "
                "then run again: the download resumes."
            )
        if remedy:
            raise HostError(f"Could not pull {self.model['tag']}: {error}. {remedy}") from error
        self.report(f"retrying {self.model['tag']}: {error}")
        time.sleep(min(2**failures, 60))


def _remedy(error: ApiError) -> str | None:
    return next((r for sign, r in FINAL_ERRORS.items() if sign in str(error).lower()), None)


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:.2f} GB"
