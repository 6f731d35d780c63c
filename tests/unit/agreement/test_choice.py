"""Which weights the hosts that share a name get, and what their plans say of it."""

import random

import pytest

from ollama_deploy.models import catalogue
from ollama_deploy.models.names import parse_name
from tests.unit.agreement.fleet import KEY, deployed, host, run

Q4, Q8 = ["Q4_K_M"], ["Q8_0"]


def qwen(**options):
    return {"name": "qwen3:8b", **options}


def test_a_large_host_takes_the_weights_of_a_small_one_and_spends_the_rest_on_context():
    large, small = host(64), host(12)
    run(large=large, small=small)
    assert (large.quants, small.quants) == (Q4, Q4)
    assert [h.planned["plan"]["models"][0]["context"] for h in (large, small)] == [40960, 32768]
    assert "qwen3:8b-fit is Q4_K_M, not Q8_0, to match small." in large.report
    assert "qwen3:8b-fit has the same weights as on large." in small.report
    assert KEY not in large.planned["offer"]


def test_a_host_with_no_gateway_makes_no_offer_and_has_the_same_digests():
    private, alone = host(64, gateway_host=None), host(64)
    del private.variables["ollama_gateway_keys"]
    run(alone=alone)
    own = private.plan()
    assert "offer" not in own
    assert (alone.planned["record"], alone.planned["report"]) == (own["record"], own["report"])


def test_only_a_shared_name_is_limited_however_it_is_spelled():
    large = host(64, qwen(serve_as="Chat"), "llama3.1:8b")
    run(large=large, small=host(12, qwen(serve_as="chat:latest")))
    assert large.quants == Q4 + Q8


def test_a_rerun_is_on_the_fast_path_and_still_says_why():
    hosts = deployed(large=host(64), small=host(12))
    assert hosts["large"].plan()["is_in_place"], "as `status` plans it, with no other host"
    run(**hosts)
    assert [each.planned["is_in_place"] for each in hosts.values()] == [True, True]
    assert "is Q4_K_M, not Q8_0, to match small." in hosts["large"].report


def test_an_edit_that_leaves_the_agreed_plan_is_recorded_so_that_status_sees_no_drift():
    hosts = deployed(large=host(64), small=host(12))
    large = hosts["large"]
    large.variables["ollama_models"] = [qwen(quant=Q4 + Q8)]
    run(**hosts)
    assert (large.quants, large.planned["is_in_place"]) == (Q4, False)
    large.deploy()
    assert large.plan()["is_in_place"]


def test_a_pin_on_one_host_raises_another_that_can_follow():
    pinned, small = host(64, qwen(quant="q8_0")), host(14)
    assert small.plan()["plan"]["models"][0]["quant"] == "Q4_K_M"
    run(pinned=pinned, small=small)
    assert small.quants == Q8
    assert "is Q8_0, not Q4_K_M, to match pinned." in small.report


def test_lists_of_quants_meet_at_one_that_neither_would_choose():
    def llama(*quants):
        return host(64, {"name": "llama3.1:8b", "quant": quants})

    first, second = llama("q8_0", "q5_K_M", "q4_K_M"), llama("q6_K", "q5_K_M", "q4_K_M")
    run(first=first, second=second)
    assert first.quants == second.quants == ["Q5_K_M"]


@pytest.mark.parametrize(("ram_gib", "quants"), [(14, Q8), (11, Q4)])
def test_what_is_deployed_stays_if_a_new_host_can_serve_it(ram_gib, quants):
    hosts = deployed(old=host(64)) | {"new": host(ram_gib)}
    run(**hosts)
    assert [each.quants for each in hosts.values()] == [quants, quants]
    assert ("to match old" in hosts["new"].report) == (quants == Q8)


def test_of_two_deployed_quants_the_smaller_stays():
    hosts = deployed(large=host(64)) | deployed(small=host(14))
    run(**hosts)
    assert [each.quants for each in hosts.values()] == [Q4, Q4]


def test_hosts_that_are_all_in_the_run_may_change_their_quant():
    hosts = deployed(first=host(64), second=host(64))
    stored = deployed(first=host(64), second=host(64))
    hosts["first"].variables["ollama_models"] = [qwen(quant="q4_K_M")]
    run(stored, **hosts)
    assert [each.quants for each in hosts.values()] == [Q4, Q4]


def test_an_absent_member_decides():
    large = host(64)
    run(deployed(small=host(12)), large=large)
    assert large.quants == Q4
    assert "not Q8_0, to match small, which is not in this run." in large.report


def test_a_member_whose_own_plan_is_refused_counts_as_absent():
    large = host(64)
    run(deployed(small=host(12)), large=large, small=host(5))
    assert large.quants == Q4


def test_where_absent_members_differ_one_is_matched_and_the_other_named():
    new = host(64)
    run(deployed(large=host(64)) | deployed(small=host(12)), new=new)
    assert new.quants == Q8
    assert "as on large. It has other weights on small: run for all" in new.report


def test_an_earlier_batch_decides_by_its_plan_and_not_by_the_roster():
    first, second = host(12), host(64)
    run(first=first)
    run(deployed(first=host(64)), settled={"first": first}, second=second)
    assert second.quants == Q4
    assert "to match first, which is in another batch." in second.report


def test_a_release_that_cannot_draft_keeps_the_others_from_a_file_with_a_head():
    new, old = host(64, "qwen3.6:27b"), host(64, "qwen3.6:27b", version="0.24.0")
    assert "mtp" in new.plan()["models"][0]["tag"]
    run(new=new, old=old)
    assert new.weights == old.weights
    assert "is qwen3.6:27b-q8_0, not qwen3.6:27b-mtp-q8_0, to match old." in new.report


def test_a_resident_model_gives_way_for_one_that_another_host_pins():
    def pair(ram_gib, **options):
        models = {"name": "qwen3:4b"}, qwen(**options)
        return host(ram_gib, *(model | {"resident": True, "context": 4096} for model in models))

    tight, roomy = pair(16.5), pair(64, quant="q8_0")
    assert [model["quant"] for model in tight.plan()["plan"]["models"]] == Q8 + Q4
    run(tight=tight, roomy=roomy)
    assert tight.quants == roomy.quants == Q4 + Q8


def test_two_names_for_one_runner_go_on_sharing_it():
    large = host(64, qwen(serve_as="chat"), qwen(serve_as="mine"))
    run(large=large, small=host(12, qwen(serve_as="chat")))
    assert large.quants == Q4 + Q4


def test_with_the_registry_down_a_tag_stands_for_its_weights():
    def offline(wish):
        return catalogue.describe(parse_name(wish.name), ()).replace(name=wish.name)

    large = host(64, describe=offline)
    run(deployed(small=host(12)), large=large)
    assert large.quants == Q4


def random_host(choose):
    names = choose.sample(["qwen3:8b", "qwen3:4b", "llama3.1:8b"], choose.choice((1, 2)))
    options = [
        *[{}] * 4,
        *({"quant": quant} for quant in ("q8_0", "q4_K_M", ["q4_K_M", "q8_0"])),
        {"min_context": "32K"},
    ]
    resident = choose.random() < 0.5
    models = [{"name": name, "resident": resident, **choose.choice(options)} for name in names]
    priority = choose.choice(["balanced", "balanced", "quality", "context", "speed"])
    return host(2 ** choose.uniform(3.5, 6), *models, priority=priority)


@pytest.mark.parametrize("seed", range(20))
def test_any_fleet_agrees_or_is_refused_and_then_stays_as_it_is(seed):
    choose = random.Random(seed)
    hosts = {f"host{number}": random_host(choose) for number in range(choose.choice((2, 3, 4)))}
    run(**hosts)
    served = {name: each for name, each in hosts.items() if not each.refusal}
    pairs = {pair for each in served.values() for pair in each.weights.items()}
    assert len(pairs) == len(dict(pairs)), "one name, one model"
    for each in served.values():
        each.deploy()
    for name, each in served.items():
        assert each.plan()["is_in_place"], "alone, as for `status`"
        run(served, **{name: each})
        assert each.planned["is_in_place"], "with --limit"
    run(served, **served)
    assert all(each.planned["is_in_place"] for each in served.values())
