"""The arithmetic of the benchmark's serving case, on replies with made-up times."""

from dataclasses import replace

import pytest

from tests.benchmark.serving_table import DEFAULT, PLAIN, PRELOADED, Turn, markdown
from tests.benchmark.workload import STEPS, Reply

FOUR_CLIENTS = "Four clients, total tokens/s"
IDLE = "First token after idling, s"


def turn(side, seconds):
    """Every request takes that long, and its first token half of it."""
    replies = {
        name: [Reply(100, 100 + seconds / 2, 100 + seconds, 35, step.tokens) for _ in step.prompts]
        for name, step in STEPS.items()
    }
    return Turn(side, "Q8_0, 4 slots", 1, replies)


def cells(turns, name):
    (row,) = (line for line in markdown(turns) if line.startswith(f"| {name} |"))
    return [cell.strip() for cell in row.split("|")[2:-1]]


TURNS = [
    *(turn(DEFAULT, seconds) for seconds in (4, 16, 2)),
    *(turn(PLAIN, seconds) for seconds in (8, 8, 8)),
    *(turn(PRELOADED, seconds) for seconds in (1, 2, 0.5)),
]


def test_throughput_counts_the_time_that_a_client_waits_for_its_turn():
    queued = [Reply(10, 10.5 + wait, 12 + wait, 35, 64) for wait in (6, 0, 2, 4)]

    assert STEPS[FOUR_CLIENTS].figure(queued) == 256 / 8


def test_the_first_token_counts_from_the_request():
    assert STEPS[IDLE].figure([Reply(10, 11.5, 20, 35, 1)]) == 1.5


def test_a_gain_is_the_ratio_of_medians_and_more_is_better_on_every_row():
    assert cells(TURNS, FOUR_CLIENTS) == [
        "64 (16-128)",
        "32 (32-32)",
        "0.5x",
        "256 (128-512)",
        "4.0x",
    ]
    assert cells(TURNS, IDLE) == [
        *("2.00 (1.00-8.00)", "4.00 (4.00-4.00)", "0.5x", "0.50 (0.25-1.00)", "4.0x")
    ]


def test_a_plan_that_differed_between_rounds_shows():
    turns = [*TURNS, replace(turn(PLAIN, 8), setup="Q4_K_M, 1 slot")]

    assert cells(turns, "Runs as")[1] == "Q4_K_M, 1 slot or Q8_0, 4 slots"


def test_servers_with_different_threads_are_not_compared():
    with pytest.raises(SystemExit, match="the same threads"):
        markdown([*TURNS, replace(turn(PLAIN, 8), threads=2)])


@pytest.mark.parametrize("count", ["prompt_tokens", "tokens"])
def test_servers_that_did_different_work_are_not_compared(count):
    odd = turn(PLAIN, 8)
    odd.replies[FOUR_CLIENTS][3] = odd.replies[FOUR_CLIENTS][3]._replace(**{count: 7})

    with pytest.raises(SystemExit, match=f"the same tokens read and written for '{FOUR_CLIENTS}'"):
        markdown([*TURNS, odd])


def test_no_two_prompts_begin_alike():
    initials = [prompt[0] for step in STEPS.values() for prompt in step.prompts]

    assert len(set(initials)) == len(initials) == 8
