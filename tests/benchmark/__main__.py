"""Time site.yml beside a hand-written playbook, on identical test hosts."""

import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import typer

from ollama_deploy.report.plain import columns
from tests.integration.support import SMALL, weights_sent_to
from tests.lab.lab import Lab

PLAYBOOKS = {"ours": "site.yml", "baseline": Path(__file__).with_name("baseline.yml")}
RERUNS = 3


def timed_run(lab, inventory, playbook):
    began = time.monotonic()
    run = lab.start_playbook(inventory, playbook).wait()
    if run.rc != 0:
        raise SystemExit(run.output)
    return time.monotonic() - began


def measure(folder, playbook, host_count):
    """On new hosts and with a cold cache of model headers."""
    with Lab(folder) as lab:
        inventory = lab.inventory(*(lab.start_host() for _ in range(host_count)), **SMALL)
        first = timed_run(lab, inventory, playbook)
        reruns = [timed_run(lab, inventory, playbook) for _ in range(RERUNS)]
        reads = lab.server.requests_for("/storage/")
        header_reads = Counter((r.path, r.range) for r in reads if r.client == lab.server.address)
        return first, reruns, max(header_reads.values(), default=0)


def compare(scratch, host_count, rounds):
    """The two take turns, so that a busy moment does not fall on one of them alone."""
    seconds, fetches = defaultdict(lambda: defaultdict(list)), 0
    for _ in range(rounds):
        for name, playbook in PLAYBOOKS.items():
            first, reruns, reads = measure(
                Path(tempfile.mkdtemp(dir=scratch)), playbook, host_count
            )
            seconds["bare to first reply"][name].append(first)
            seconds["rerun"][name] += reruns
            fetches = max(fetches, reads)
    rows = []
    for case, samples in seconds.items():
        ours, baseline = (statistics.median(samples[name]) for name in PLAYBOOKS)
        spans = [f"{min(samples[name]):.1f}-{max(samples[name]):.1f}" for name in PLAYBOOKS]
        rows.append(
            [
                case,
                str(host_count),
                f"{ours:.1f}",
                spans[0],
                f"{baseline:.1f}",
                spans[1],
                f"{ours / baseline:.2f}",
            ]
        )
    return rows, fetches


def weights_for_a_new_host(scratch):
    with Lab(Path(scratch, "volume")) as lab:
        sent = []
        for _ in range(2):
            host = lab.start_host(mounts={"/mnt/volume": Path(scratch, "disk")})
            run = lab.start_playbook(
                lab.inventory(host, **SMALL, ollama_models_dir="/mnt/volume/models"), "site.yml"
            ).wait()
            if run.rc != 0:
                raise SystemExit(run.output)
            sent.append(weights_sent_to(lab, host))
            host.run("rm -r /mnt/volume/models" if len(sent) == 2 else "true")
            host.remove()
        return sent


def main(
    rounds: Annotated[int, typer.Option(min=1, help="Sets of new hosts for each playbook.")] = 3,
    fleet: Annotated[int, typer.Option(min=1, help="Hosts in the large case.")] = 10,
):
    table = [["case", "hosts", "ours, s", "range", "baseline, s", "range", "ratio"]]
    with tempfile.TemporaryDirectory() as scratch:
        for host_count in sorted({1, fleet}):
            rows, fetches = compare(scratch, host_count, rounds)
            table += rows
        Path(scratch, "disk").mkdir()
        first, second = weights_for_a_new_host(scratch)
    print(*columns(table, right=range(1, 7)), sep="\n")
    print(f"Most fetches of any part of a header, with {fleet} hosts: {fetches}")
    print(f"Bytes of weights sent to a host: {first}, and to the next on its volume: {second}")


if __name__ == "__main__":
    typer.run(main)
