"""Multi-token prediction, and the minimum speed."""

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.sizing.presets import find_preset
from ollama_deploy.sizing.request import Situation
from tests.unit.sizing.builders import cards, description_of, keys_of, variant_of, with_mtp_tags
from tests.unit.sizing.test_planner import planned, reasons

STRIX = find_preset("strix-halo-128").hardware()
HYBRID = keys_of("qwen35", ssm__inner_size=4096, ssm__state_size=128, ssm__conv_kernel=4)
PLAIN = description_of(billions=27, keys=HYBRID)
WITH_HEAD = with_mtp_tags(PLAIN)
WITH_SLOTS = with_mtp_tags(description_of(keys=HYBRID, family="llama"))


def only(*arguments, **options):
    (model,) = planned(*arguments, **options).models
    return model


def test_a_tag_with_a_head_is_chosen_sized_and_turned_on():
    drafting, plain = only(STRIX, WITH_HEAD), only(STRIX, WITH_HEAD, draft=0)

    assert (drafting.tag, plain.tag) == ("model:mtp-q4_k_m", "model:q4_k_m")
    assert drafting.parameters["draft_num_predict"] == drafting.draft_tokens == 3
    assert "draft_num_predict" not in plain.parameters
    assert drafting.draft_bytes > plain.draft_bytes == 0
    assert 1 < drafting.draft_gain.low < drafting.draft_gain.high
    assert drafting.tokens_per_second.expected > 1.5 * plain.tokens_per_second.expected


def test_a_draft_never_costs_the_working_context():
    plans = [planned(cards(tenths / 10), WITH_HEAD) for tenths in range(180, 220, 2)]
    undrafted = [result for result in plans if result.fits and not result.models[0].draft_tokens]

    assert {result.models[0].context for result in plans if result not in undrafted} >= {65536}
    assert undrafted
    assert all("more than the" in reasons(result)["drafting"] for result in undrafted)


@pytest.mark.parametrize(
    ("server", "each", "slots", "tokens"),
    [
        ({}, {}, 1, 3),
        ({"priority": "concurrency"}, {}, 4, 0),
        ({"parallel": 2}, {}, 2, 0),
        ({"parallel": 2}, {"draft": 5}, 2, 5),
        ({}, {"draft": 5}, 1, 5),
        ({"priority": "concurrency"}, {"draft": 5}, 4, 5),
        ({"ollama_version": "0.24.0"}, {}, 4, 0),
    ],
)
def test_a_plan_drafts_or_has_slots_unless_both_are_asked_for(server, each, slots, tokens):
    model = only(cards(80), WITH_SLOTS, server=server, **each)

    assert (model.parallel, model.draft_tokens) == (slots, tokens)
    assert ("mtp" in model.tag) == bool(tokens)


def test_a_family_with_one_slot_drafts_whatever_the_server_has():
    assert only(cards(80), WITH_HEAD, server={"parallel": 4}).draft_tokens


def test_a_tag_that_drafts_by_itself_is_left_to_or_turned_off():
    own = description_of(draft=variant_of(keys_of(block_count=2), 10**8))

    auto, off = only(cards(80), own), only(cards(80), own, draft=0)

    assert (auto.draft_tokens, auto.parameters.get("draft_num_predict")) == (4, None)
    assert (off.draft_bytes, off.parameters["draft_num_predict"]) == (0, 0)


def test_a_mac_drafts_only_when_asked():
    mac = find_preset("mac-m4-max-128").hardware()
    assert [only(mac, WITH_HEAD, draft=tokens).draft_tokens for tokens in (None, 2)] == [0, 2]


def test_a_head_that_the_engine_cannot_run_stays_off():
    model = only(cards(80), with_mtp_tags(description_of()))
    assert (model.tag, model.draft_tokens) == ("model:q8_0", 0)


@pytest.mark.parametrize(
    ("description", "version", "complaint"),
    [(PLAIN, "0.33.0", "none of its files has"), (WITH_HEAD, "0.24.0", "only from 0.30")],
)
def test_a_pinned_draft_that_cannot_be_had_is_bad_input(description, version, complaint):
    with pytest.raises(BadInputError, match=complaint):
        planned(cards(80), description, draft=3, server={"ollama_version": version})


@pytest.mark.parametrize("quant", [(), ("Q4_K_M",)])
def test_a_downloaded_file_is_kept_and_the_plan_says_how_to_draft(quant):
    held = Situation(stored_tags=frozenset({"model:q4_k_m"}))

    kept = planned(STRIX, WITH_HEAD, situation=held, quant=quant)

    assert kept.models[0].tag == "model:q4_k_m"
    assert "ask for draft 3 to switch" in reasons(kept)["model:mtp-q4_k_m"]
    assert only(STRIX, WITH_HEAD, situation=held, quant=quant, draft=3).tag == "model:mtp-q4_k_m"


def test_a_plan_from_before_drafting_is_kept_as_it_runs():
    own = description_of(draft=variant_of(keys_of(block_count=2), 10**8))
    for description, tokens in ((own, 4), (WITH_SLOTS, 0)):
        earlier = planned(cards(80), description, draft=0).choices()
        earlier = earlier.replace(models=(earlier.models[0].replace(draft_num_predict=None),))

        again = planned(cards(120), description, situation=Situation(deployed=earlier))

        assert again.choices() == earlier
        assert (again.parallel, again.models[0].draft_tokens) == (4, tokens)


@pytest.mark.parametrize(
    ("billions", "server", "quant"),
    [
        (8, {}, "Q8_0"),
        (14, {}, "Q6_K"),
        (27, {}, "Q4_K_M"),  # none is fast enough, so the fastest
        (27, {"min_speed": 0}, "Q8_0"),
        (8, {"min_speed": 100}, "Q4_K_M"),
        (27, {"priority": "quality"}, "Q8_0"),
        (14, {"priority": "quality", "min_speed": 15}, "Q6_K"),
    ],
)
def test_a_better_quant_is_taken_only_if_it_is_fast_enough(billions, server, quant):
    model = description_of(quants=("Q4_K_M", "Q6_K", "Q8_0"), billions=billions)

    result = planned(STRIX, model, server=server)

    assert result.models[0].quant == quant
    assert ("under the minimum speed" in reasons(result).get("model:q8_0", "")) == (quant != "Q8_0")


def test_the_minimum_speed_does_not_apply_to_a_pin_or_an_unknown_speed():
    assert only(STRIX, PLAIN, quant=("Q8_0",)).quant == "Q8_0"
    assert only(STRIX.replace(buses=()), PLAIN).quant == "Q8_0"


def test_only_a_speed_that_is_asked_for_replaces_a_downloaded_quant():
    held = Situation(stored_tags=frozenset({"model:q8_0"}))

    assert only(STRIX, PLAIN, situation=held).quant == "Q8_0"
    assert only(STRIX, PLAIN, situation=held, server={"min_speed": 10}).quant == "Q4_K_M"
