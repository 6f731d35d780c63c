"""Set-ups that people run, planned from the offline catalogue."""

import pytest


def plan(command, arguments):
    return command(f"plan {arguments} --offline --json").json


def test_gemma_e4b_has_a_long_context_on_8_gib_but_not_on_the_go_engine(command):
    now = plan(command, "gemma4:e4b --memory 8GiB")
    assert now["fits"]
    assert now["models"][0]["context"] >= 96 * 1024
    # That engine puts the tables for each layer's input on the GPU.
    assert not plan(command, "gemma4:e4b --memory 8GiB --ollama-version 0.24.0")["fits"]


def test_gpt_oss_20b_fits_a_t4(command):
    assert plan(command, "gpt-oss:20b --hardware t4")["fits"]


@pytest.mark.parametrize("name", ["qwen3.6:27b", "qwen3.6:27b-mtp"])
def test_the_file_published_for_drafting_is_preferred_to_a_legacy_head(command, name):
    (model,) = plan(command, f"{name} --hardware strix-halo")["models"]
    assert (model["tag"], model["draft_tokens"]) == ("qwen3.6:27b-mtp-q4_K_M", 3)
