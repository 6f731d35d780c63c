"""The benchmark's samples as tables."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from ollama_deploy.report.plain import columns
from tests.benchmark.runs import PLAYBOOKS, Sample

#: Tasks that take less share one row.
SHORT_TASK_SECONDS = 0.05


def times(samples: list[Sample]) -> list[str]:
    rows = [["case", "hosts", "ours, s", "range", "baseline, s", "range", "ratio"]]
    for (case, hosts), by_playbook in _by_case(samples).items():
        ours, baseline = ([run.seconds for run in by_playbook[name]] for name in PLAYBOOKS)
        ratio = median(ours) / median(baseline)
        rows.append([case, str(hosts), *_spread(ours), *_spread(baseline), f"{ratio:.2f}"])
    return columns(rows, right=range(1, 7))


def traffic(samples: list[Sample]) -> list[str]:
    """The most of any round, since one needless download must not hide in a median."""
    rows = [["case", "hosts", "playbook", "weights, B/host", "release, B/host", "header fetches"]]
    for case, hosts, playbook, runs in _each(samples):
        figures = (
            max(run.weights_bytes for run in runs) // hosts,
            max(run.release_bytes for run in runs) // hosts,
            max(run.header_fetches for run in runs),
        )
        rows.append([case, str(hosts), playbook, *(f"{figure:,}" for figure in figures)])
    return columns(rows, right=(1, 3, 4, 5))


def tasks(samples: list[Sample]) -> Iterator[list[str]]:
    """A table for each case and playbook: the median of each task, in the order of the run."""
    for case, hosts, playbook, runs in _each(samples):
        names = dict.fromkeys(name for run in runs for name in run.seconds_by_task)
        seconds = {name: median(run.seconds_by_task[name] for run in runs) for name in names}
        short = [seconds.pop(name) for name in names if seconds[name] < SHORT_TASK_SECONDS]
        if short:
            seconds[f"(shorter tasks: {len(short)})"] = sum(short)
        rows = [[f"{value:.2f}", name] for name, value in seconds.items()]
        yield columns([["s", f"{case}, hosts: {hosts}, {playbook}"], *rows], right=[0])


def markdown(rows: list[list[str]]) -> list[str]:
    """
    >>> markdown([["Case", "s"], ["Rerun", "2.3"]])
    ['| Case | s |', '| --- | ---: |', '| Rerun | 2.3 |']
    """
    head, *body = rows
    rule = ["---", *["---:"] * len(head[1:])]
    return [f"| {' | '.join(row)} |" for row in (head, rule, *body)]


def _spread(seconds: list[float]) -> list[str]:
    """
    >>> _spread([2.0, 9.0, 3.0])
    ['3.0', '2.0-9.0']
    """
    return [f"{median(seconds):.1f}", f"{min(seconds):.1f}-{max(seconds):.1f}"]


def _by_case(samples: list[Sample]) -> dict[tuple[str, int], dict[str, list[Sample]]]:
    cases = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        cases[sample.case, sample.hosts][sample.playbook].append(sample)
    return cases


def _each(samples: list[Sample]) -> Iterator[tuple[str, int, str, list[Sample]]]:
    for (case, hosts), by_playbook in _by_case(samples).items():
        for playbook, runs in by_playbook.items():
            yield case, hosts, playbook, runs
