"""OLLAMA_LOAD_TIMEOUT grows with the load, and our own wait with it."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.preload import preload_failure

from tests.unit.deploy.builders import deployment, hand_set, survey

NAME = "OLLAMA_LOAD_TIMEOUT"
SMALL, LARGE = ["qwen3:8b-q4_K_M"], ["llama3.3:70b-instruct-q4_K_M"]  # 5 GB and 43 GB


def decided(models, value=None, beats_ours=False, **variables):
    assignments = hand_set(beats_ours=beats_ours, **{NAME: value}) if value else []
    made = deployment(survey(assignments=assignments), models=models, **variables)
    notes = " ".join(note for note in made.notes if NAME in note)
    return made.environment.public.get(NAME), notes, made.models[-1].load_seconds


def test_it_is_set_only_where_the_default_is_too_short_for_the_largest_model():
    assert decided(SMALL)[:2] == (None, "")
    assert decided(LARGE)[:2] == decided(SMALL + LARGE)[:2] == ("15m", "")
    assert decided(LARGE)[2] > 900


@pytest.mark.parametrize("method", ["script", "docker"])
@pytest.mark.parametrize(
    ("models", "value", "raised"),
    [(SMALL, "1ms", "5m"), (SMALL, "30", "5m"), (LARGE, "10m", "15m"), (LARGE, "1d", "15m")],
)
def test_a_short_value_set_by_hand_is_raised_with_a_note(models, value, raised, method):
    ours, notes, _ = decided(models, value, install_method=method)
    assert ours == raised
    assert notes.startswith(f"Replaces {NAME}={value} (from ")


@pytest.mark.parametrize(
    ("value", "seconds"), [("15m", 900), ("1h30m", 5400), ("7200", 7200), ("0", 1e4), ("-1", 1e4)]
)
def test_a_long_one_is_kept_and_waited_for(value, seconds):
    ours, notes, wait = decided(LARGE, value)
    assert (ours, notes) == (None, "")
    assert wait > seconds
    assert decided(LARGE, value, install_method="docker")[0] == value


def test_a_short_one_that_we_cannot_override_is_noted_and_not_refused():
    ours, notes, _ = decided(LARGE, "1m", beats_ours=True)
    assert ours is None
    assert "Raise it there" in notes


def test_the_inventorys_value_is_a_pin():
    ours, notes, _ = decided(LARGE, environment={NAME: "1m"})
    assert (ours, "may need 15m" in notes) == ("1m", True)
    ours, notes, wait = decided(LARGE, environment={NAME: "3h"})
    assert (ours, notes, wait > 3 * 3600) == ("3h", "", True)


@pytest.mark.parametrize(("error", "named"), [("timed out waiting", True), ("no memory", False)])
def test_a_preload_that_times_out_names_the_setting(error, named):
    assert (NAME in preload_failure("model", error)) == named
