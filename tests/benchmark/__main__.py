"""Time site.yml, the server that it leaves, and the gateway, each beside the plain alternative."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmark import serving_table, tables
from tests.benchmark.gateway import measure_gateway
from tests.benchmark.large import Scale, measure_large
from tests.benchmark.runs import PLAYBOOKS, Sample
from tests.benchmark.serving import measure_serving
from tests.benchmark.small import measure_small

MB = 1_000_000


class Case(StrEnum):
    SMALL = "small"
    FLEET = "fleet"
    LARGE = "large"
    SERVING = "serving"
    GATEWAY = "gateway"


def take_turns(measure: Callable[[Path, str], Iterator[Sample]], rounds: int) -> Iterator[Sample]:
    """The two take turns, so that a busy moment does not fall on one of them alone."""
    for number in range(1, rounds + 1):
        for playbook in PLAYBOOKS:
            with tempfile.TemporaryDirectory() as folder:
                for sample in measure(Path(folder), playbook):
                    step = f"round {number} of {rounds}, {playbook}, {sample.case}"
                    print(f"{step}: {sample.seconds:.1f} s", file=sys.stderr)
                    yield sample


def main(
    case: Annotated[
        list[Case] | None, typer.Option(help="A case to run; repeat for more.", show_default="all")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Sets of new hosts for each playbook.")] = 3,
    tasks: Annotated[bool, typer.Option("--tasks", help="Also print seconds by task.")] = False,
    fleet: Annotated[int, typer.Option(min=1, help="Hosts in the fleet case.")] = 10,
    link_mb: Annotated[int, typer.Option(min=1, help="Large case: MB a second to a host.")] = 100,
    release_mb: Annotated[int, typer.Option(min=1, help="Large case: the release's size.")] = 1500,
    model_mb: Annotated[int, typer.Option(min=1, help="Large case: the model's size.")] = 3000,
    model: Annotated[str, typer.Option(help="Serving case: the lab's model.")] = "smol:135m",
) -> None:
    scale = Scale(release_mb * MB, model_mb * MB, link_mb * MB)
    measures = {
        Case.SMALL: partial(measure_small, host_count=1),
        Case.FLEET: partial(measure_small, host_count=fleet),
        Case.LARGE: partial(measure_large, scale=scale),
    }
    cases = case or list(Case)
    timed = [measures[name] for name in cases if name in measures]
    if samples := [sample for measure in timed for sample in take_turns(measure, rounds)]:
        by_task = tables.tasks(samples) if tasks else ()
        for table in (*by_task, tables.traffic(samples), tables.times(samples)):
            print("", *table, sep="\n")
    if Case.SERVING in cases:
        turns = [turn for _ in range(rounds) for turn in measure_serving(model)]
        print("", *serving_table.markdown(turns), sep="\n")
    if Case.GATEWAY in cases:
        for table in measure_gateway():
            print("", *table, sep="\n")


if __name__ == "__main__":
    typer.run(main)
