"""The large case: a release and a model of real sizes, over a link of limited speed."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.benchmark.runs import Sample, timed_run
from tests.lab import CURRENT_VERSION
from tests.lab.assets.padded import PADDED_TAG, padded_release, padded_store
from tests.lab.commands import AS_ROOT, run
from tests.lab.host import Host
from tests.lab.lab import Lab

MOUNT = "/mnt/volume"


@dataclass(frozen=True)
class Scale:
    release_bytes: int
    model_bytes: int
    link_bytes_per_second: int

    @property
    def timeout(self) -> float:
        return 600 + (self.release_bytes + self.model_bytes) / self.link_bytes_per_second


def measure_large(folder: Path, playbook: str, *, scale: Scale) -> Iterator[Sample]:
    """Each run has a new host. Only the relaunch finds the model's header in the cache."""
    with _large_lab(folder / "bare", scale) as lab:
        yield _launch(lab, "large: bare host", playbook, scale)
    with _volume(folder / "volume") as volume, _large_lab(folder / "rented", scale) as lab:
        yield _launch(lab, "large: empty volume", playbook, scale, volume)
        _drop_from_memory(volume)
        yield _launch(lab, "large: relaunch", playbook, scale, volume)


@contextlib.contextmanager
def _large_lab(folder: Path, scale: Scale) -> Iterator[Lab]:
    with Lab(folder) as lab:
        lab.server.mirror.publish(CURRENT_VERSION, padded_release(scale.release_bytes))
        lab.server.registry.add_store(padded_store(scale.model_bytes))
        lab.server.limit_links(scale.link_bytes_per_second)
        yield lab


@contextlib.contextmanager
def _volume(folder: Path) -> Iterator[Path]:
    folder.mkdir()
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        run(*AS_ROOT, "rm", "-r", folder)  # Its files belong to the hosts' users.


def _launch(lab: Lab, case: str, playbook: str, scale: Scale, volume: Path | None = None) -> Sample:
    host = lab.start_host(mounts={MOUNT: volume} if volume else {})
    variables = {"ollama_models_dir": f"{MOUNT}/models"} if volume else {}
    run("sync")  # Or this run would pay for writing out the last one's gigabytes.
    sample = timed_run(lab, case, playbook, [host], PADDED_TAG, timeout=scale.timeout, **variables)
    _require_answer(host, playbook)
    host.remove()
    return sample


def _drop_from_memory(volume: Path) -> None:
    """The hosts share this kernel's page cache, but a real new host reads its volume from disk."""
    run("sync")
    drop = ("dd", "if={}", "iflag=nocache", "count=0")
    run(*AS_ROOT, "find", volume, "-type", "f", "-exec", *drop, ";")


def _require_answer(host: Host, playbook: str) -> None:
    """A playbook that left the load to its first client would look quicker than it is."""
    loaded = host.api("/api/ps")["models"]
    if not loaded:
        raise SystemExit(
            f"The playbook '{playbook}' left no model loaded. The times compare only if both do."
        )
    options = {"temperature": 0, "num_predict": 10}
    question = {"prompt": "What is the capital of France?", "options": options}
    answer = host.api("/api/generate", {"model": loaded[0]["name"], **question})["response"]
    if "Paris" not in answer:
        raise SystemExit(f"After the playbook '{playbook}', the model said {answer!r}, not Paris.")
