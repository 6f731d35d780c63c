"""Accuracy on real loads, and the figures that the README gives for it."""

import statistics
from pathlib import Path

import pytest

from ollama_deploy.sizing.builds import Build
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.units import MIB
from tests.unit.sizing.load_logs import (
    COMPUTE_ROWS,
    LEAN_ROWS,
    OLD_BUILDS,
    ONE_GPU_ROWS,
    ROWS,
    cache_and_state,
    gpu_compute,
    gpu_total,
    host_compute,
    loaded,
)

README = Path(__file__).parents[3] / "README.md"
# In this load several slots shared one cache, which we size as one cache for each slot.
SHARED_WINDOWS = "gpt-oss-20b-f16-cuda-c56064-p4-ub512-f16"
CACHED_ENCODER = "nomic-embed-text-v1.5-f16-cuda-c8192-p1-ub512-f16"
DRAFTING = "qwen-27b-mtp-cuda-c200704-p1-ub512-q4-0"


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


def test_the_gpu_total_covers_the_measured_buffers_but_for_one_old_build():
    assert {name for name, excess in total_excesses().items() if excess < 0} == {CACHED_ENCODER}


@pytest.mark.parametrize("row", COMPUTE_ROWS, ids=lambda row: row["id"])
def test_the_compute_buffer_on_the_gpu_is_never_under(row):
    assert gpu_compute(row).excess >= 0


def test_the_compute_buffer_in_ram_is_never_under():
    rows = [row for row in ROWS if row["measured_mib"]["compute_host"]]
    assert [row["id"] for row in rows if host_compute(row).excess < 0] == []


@pytest.mark.parametrize("row", LEAN_ROWS, ids=lambda row: row["id"])
def test_what_a_recent_build_saves_is_not_overstated(row):
    recent = Build.of(Engine())
    assert gpu_compute(row, recent).excess >= 0
    estimated_mib, measured_mib = host_compute(row, recent)
    assert estimated_mib >= measured_mib


def test_a_draft_covers_its_cache_its_compute_buffer_and_the_saved_states():
    (row,) = (row for row in ROWS if row["id"] == DRAFTING)
    tokens = row["n_rs_seq"]
    saved_mib = row["measured_mib"]["recurrent"] * tokens / (1 + tokens)
    load = loaded(row, parameters={"draft_num_predict": tokens})
    assert load.cache.geometry.prediction_attention.total() == 1
    assert load.draft_bytes / MIB >= saved_mib + sum(row["draft_mib"].values())


def test_the_median_excess_is_under_three_percent():
    assert statistics.median(total_excesses().values()) < 0.03


def test_the_readme_gives_these_figures():
    readme, misses = README.read_text(), cache_misses(ROWS)
    assert (
        f"against {len(ROWS)} public load logs | {len(ROWS) - len(misses)} within 0.01 MiB; "
        f"one {misses[SHARED_WINDOWS]:.1%} over; two under, from builds of 2025"
    ) in readme
    excesses = total_excesses()
    assert (
        f"against {len(excesses)} of them | median {statistics.median(excesses.values()):.1%} "
        "over; one under, from a build of 2025"
    ) in readme
