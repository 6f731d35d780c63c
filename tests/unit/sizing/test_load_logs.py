"""Accuracy on real loads, and the figures that the README gives for it."""

import statistics
from pathlib import Path

from tests.unit.sizing.load_logs import (
    CURRENT_ROWS,
    OLD_BUILDS,
    ONE_GPU_ROWS,
    ROWS,
    cache_and_state,
    gpu_total,
)

README = Path(__file__).parents[3] / "README.md"
# In these two loads several slots shared one cache, which we size as one cache for each slot.
SHARED_WINDOWS = "gpt-oss-20b-f16-cuda-c56064-p4-ub512-f16"
SHARED_SCORES = "llama-3.2-3b-instruct-q4-k-m-metal-c8192-p2-ub512-f16"


def cache_misses(rows):
    """The excess of each estimate that is 0.01 MiB or more from its log."""
    found = {row["id"]: cache_and_state(row) for row in rows}
    return {
        name: each.excess
        for name, each in found.items()
        if abs(each.estimated_mib - each.measured_mib) >= 0.01
    }


def total_excesses():
    return {row["id"]: gpu_total(row).excess for row in ONE_GPU_ROWS}


def test_cache_and_state_match_all_logs_but_the_known_ones():
    assert cache_misses(ROWS).keys() == {*OLD_BUILDS, SHARED_WINDOWS}


def test_the_gpu_total_covers_the_measured_buffers_in_all_logs_but_one():
    assert {name for name, excess in total_excesses().items() if excess < 0} == {SHARED_SCORES}


def test_the_median_excess_is_under_three_percent():
    assert statistics.median(total_excesses().values()) < 0.03


def test_the_readme_gives_these_figures():
    readme, misses = README.read_text(), cache_misses(CURRENT_ROWS)
    assert (
        f"against {len(CURRENT_ROWS)} public load logs | {len(CURRENT_ROWS) - len(misses)} within "
        f"0.01 MiB; one {misses[SHARED_WINDOWS]:.1%} over"
    ) in readme
    excesses = total_excesses()
    assert (
        f"against {len(excesses)} of them | median {statistics.median(excesses.values()):.1%} "
        f"over; one under, by {-excesses[SHARED_SCORES]:.1%}"
    ) in readme
