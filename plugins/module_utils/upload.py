"""Receive one file from the controller, straight into the store, and resume if that is cut.

The worker holds the host's lock and asks for the rest of the file. The controller answers after it
has written some of it, a piece to each `dd`. Each piece says where it belongs, and the file is
named after its digest, so a piece that comes twice, or late from a dead run, does no harm.
"""

import hashlib
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import IO

from .jobs import Job
from .last_pass import LAST_PASS
from .progress import gigabytes
from .store import Store, try_chown
from .system import Facts, HostError

BLOCK_BYTES = 1 << 20  # Pieces start at multiples of this.


def remove_other_uploads(job: Job, store: Store, wanted: Collection[str]) -> None:
    for path in sorted({*store.uploads()}.difference(map(store.upload, wanted))):
        if job.will(f"remove {path.name}, the start of a file that is no longer planned"):
            with store.writing():
                path.unlink()


@dataclass
class Upload:
    job: Job
    store: Store
    file: Facts  # its digest, its size, and its path on the controller
    tries: int  # in a row that bring nothing

    def __post_init__(self) -> None:
        self.digest, self.size = self.file["digest"], self.file["size_bytes"]
        self.draft = self.store.upload(self.digest)

    def run(self) -> None:
        LAST_PASS.unlink(missing_ok=True)  # or the fast path could leave half a file here for good
        # Twice, because a power cut may have spoiled the part that an earlier run left.
        for _try in range(2):
            with self._open() as draft:
                is_sound = self._fill(draft) == self.digest
                os.fsync(draft.fileno())
            with self.store.writing():
                if is_sound:
                    self.draft.replace(self.store.blob(self.digest))
                    return self.store.trust(self.digest)
                self.draft.unlink()
        raise HostError(
            f"{self.file['path']} arrived twice with another digest than it was planned with. If "
            "it changed during the run, run again. Otherwise check both machines' disks."
        )

    def _open(self) -> IO[bytes]:
        """Ollama sets the times of a model's files, so it must own this one."""
        owner = self.draft.parent.stat()
        with self.store.writing():
            descriptor = os.open(self.draft, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
            try_chown(self.draft, owner.st_uid, owner.st_gid)
        return open(descriptor, "rb", buffering=0)

    def _fill(self, draft: IO[bytes]) -> str:
        """Returns the digest. What has come is hashed while more is on its way."""
        digest, failures, error = hashlib.sha256(), 0, None

        def hash_up_to(end: int) -> None:
            while block := draft.read(min(BLOCK_BYTES, end - draft.tell())):
                digest.update(block)

        held = self.draft.stat().st_size
        if held:
            self.job.notes.append(f"Sending {self.file['path']} resumed after {gigabytes(held)}.")
        hasher = ThreadPoolExecutor(1)
        try:
            hashing = [hasher.submit(hash_up_to, held)]
            while held < self.size:
                self._require_room(self.size - held)
                if failures >= self.tries:
                    raise HostError(
                        f"Could not send {self.file['path']}: {error}. Gave up after "
                        f"{failures} tries. The next run resumes."
                    )
                error = self.job.ask({"kind": "send", "rest": self._request(held)}).get("error")
                before, held = held, self.draft.stat().st_size
                failures = 0 if held > before else failures + 1
                hashing.append(hasher.submit(hash_up_to, held))
            for part in hashing:
                while wait([part], timeout=0.25).not_done:
                    step = f"checking {self.file['path']}"
                    self.job.advance(step, draft.tell() / self.size, self.size)
                part.result()
        finally:
            hasher.shutdown(wait=False, cancel_futures=True)
        return f"sha256:{digest.hexdigest()}"

    def _request(self, held: int) -> Facts:
        command = ["dd", f"of={self.draft}", f"bs={BLOCK_BYTES}", "iflag=fullblock"]
        command += ["oflag=nofollow", "conv=notrunc,nocreat", "status=none"]
        if not os.access(self.draft, os.W_OK):  # a share that squashes root
            owner = self.draft.stat()
            become = [f"--reuid={owner.st_uid}", f"--regid={owner.st_gid}", "--clear-groups"]
            command = ["setpriv", *become, *command]
        start = {"block": held // BLOCK_BYTES, "block_bytes": BLOCK_BYTES}
        return {"digest": self.digest, "command": command, **start}

    def _require_room(self, needed: int) -> None:
        if needed > (free := self.store.filesystem()["free_bytes"]):
            raise HostError(
                f"{self.file['path']} needs {gigabytes(needed)} more, but {self.store.root} has "
                f"{gigabytes(free)} free. Free some room or set ollama_models_dir."
            )
