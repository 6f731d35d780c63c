"""The small and fleet cases: so few bytes that the time is the playbook's own."""

from collections.abc import Iterator
from pathlib import Path

from tests.benchmark.runs import Sample, timed_run
from tests.lab.lab import Lab

TAG = "smol:135m-instruct-q4_K_M"
RERUNS = 3


def measure_small(folder: Path, playbook: str, *, host_count: int) -> Iterator[Sample]:
    """On new hosts and with a cold cache of model headers."""
    with Lab(folder) as lab:
        hosts = [lab.start_host() for _ in range(host_count)]
        yield timed_run(lab, "bare to first reply", playbook, hosts, TAG)
        for _ in range(RERUNS):
            yield timed_run(lab, "rerun", playbook, hosts, TAG)
