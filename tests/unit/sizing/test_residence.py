"""Resident models stay loaded: what is sized beside them, and how many Ollama may keep."""

import pytest

from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest, Situation
from ollama_deploy.units import GIB
from tests.unit.sizing.builders import cards, description_of


def planned(hardware, residents, swapped, deployed=None, context=4096, **server):
    """Each model is given by its billions of parameters."""
    sizes = [*residents, *swapped]
    found = [description_of(f"m{n}", ("Q8_0",), billions=size) for n, size in enumerate(sizes)]
    models = tuple(
        ModelRequest(name=each.name, resident=n < len(residents), context=context)
        for n, each in enumerate(found)
    )
    request = PlanRequest(models=models, parallel=1, **server)
    return plan(request, found, hardware, Situation(deployed=deployed))


def limit(result):
    assert result.fits
    return int(result.environment["OLLAMA_MAX_LOADED_MODELS"])


@pytest.mark.parametrize(
    ("hardware", "residents", "swapped", "expected"),
    [
        (cards(80), [], [8, 8], 1),
        (cards(80), [8], [], 2),
        (cards(80), [8], [1], 3),
        (cards(80), [8, 8], [1, 1, 1], 6),
        (cards(48), [8], [24, 24], 2),
        (cards(48), [8], [12, 12, 12, 12], 3),
        (cpu_hardware(64 * GIB), [8], [1], 3),
        (cpu_hardware(20 * GIB), [11], [1], 2),  # where nothing would stop a stranger's load
    ],
)
def test_ollama_may_keep_as_many_models_as_fit(hardware, residents, swapped, expected):
    assert limit(planned(hardware, residents, swapped)) == expected


@pytest.mark.parametrize("hardware", [cards(32), cpu_hardware(36 * GIB)])
def test_a_swapped_model_is_sized_beside_all_the_residents(hardware):
    alone = planned(hardware, [], [8], context=None)
    beside = planned(hardware, [6, 6], [8], context=None)

    assert beside.fits
    assert beside.models[2].context < alone.models[0].context
    assert sum(model.total_bytes for model in beside.models) < hardware.usable_bytes


def test_a_swapped_model_with_no_room_beside_the_residents_is_refused():
    assert planned(cards(24), [14], [14]).refusal.endswith("q8_0 cache), not resident.")


def test_two_swapped_models_must_fit_together_where_ollama_would_not_check():
    ram = cpu_hardware(32 * GIB)

    assert not planned(ram, [1], [16, 16]).fits
    assert limit(planned(ram, [1], [16, 16], ollama_version="0.24.0")) == 2


def test_a_deployed_plan_is_kept_and_gains_the_places_that_it_lacked():
    first = planned(cards(24), [8], [1], context=None).choices()

    again = planned(cards(80), [8], [1], first.replace(max_loaded=None), context=None)

    assert (again.choices().models, limit(again)) == (first.models, 3)


def test_a_deployed_limit_falls_with_the_memory_and_does_not_rise_again():
    roomy = planned(cards(80), [8], [24, 24])
    tight = planned(cards(48), [8], [24, 24], roomy.choices())
    after = planned(cards(80), [8], [24, 24], tight.choices())

    assert [limit(each) for each in (roomy, tight, after)] == [4, 2, 2]


def test_a_deployed_server_whose_models_take_turns_is_left_working():
    earlier = planned(cards(24), [], [14, 14]).choices()

    kept = planned(cards(24), [14], [14], earlier)

    assert (kept.choices().models, limit(kept)) == (earlier.models, 1)
    assert "unloads one" in kept.notes[0]
    assert planned(cards(24), [14], [14], kept.choices()).choices() == kept.choices()
