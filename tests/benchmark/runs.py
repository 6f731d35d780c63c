"""One timed run of a playbook, and what its hosts were sent."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.lab.assets.archives import ARCHIVE
from tests.lab.host import Host
from tests.lab.lab import Lab

PLAYBOOKS = {"ours": "site.yml", "baseline": Path(__file__).with_name("baseline.yml")}
OUTSIDE_TASKS = "(Ansible's start and exit)"


@dataclass(frozen=True)
class Sample:
    case: str
    #: A key of PLAYBOOKS.
    playbook: str
    hosts: int
    seconds: float
    seconds_by_task: Counter[str]
    #: Sent to all the hosts together. The controller's reads of a header do not count.
    weights_bytes: int
    release_bytes: int
    #: How often the controller fetched its most fetched part of the model's header.
    header_fetches: int


def timed_run(
    lab: Lab,
    case: str,
    playbook: str,
    hosts: list[Host],
    tag: str,
    *,
    timeout: float = 600,
    **variables: str,
) -> Sample:
    """Both playbooks are given the same model, context and slots."""
    models = [{"name": tag, "context": 2048}]
    inventory = lab.inventory(*hosts, ollama_models=models, ollama_parallel=1, **variables)
    lab.server.requests.clear()

    began = time.monotonic()
    run = lab.start_playbook(inventory, PLAYBOOKS[playbook]).wait(timeout)
    seconds = time.monotonic() - began
    if run.rc != 0:
        raise SystemExit(run.output)

    by_task = Counter({OUTSIDE_TASKS: seconds - sum(task.seconds for task in run.tasks)})
    for task in run.tasks:
        by_task[task.name] += task.seconds

    addresses = {host.address for host in hosts}
    weights = lab.server.requests_for(lab.server.registry.weights_path(tag))
    release = lab.server.requests_for(re.escape(ARCHIVE))
    header_reads = Counter(read.range for read in weights if read.client not in addresses)
    return Sample(
        case,
        playbook,
        len(hosts),
        seconds,
        by_task,
        weights_bytes=sum(read.bytes_served for read in weights if read.client in addresses),
        release_bytes=sum(read.bytes_served for read in release if read.client in addresses),
        header_fetches=max(header_reads.values(), default=0),
    )
