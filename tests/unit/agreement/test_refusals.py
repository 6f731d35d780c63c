"""Hosts that cannot serve one model under one name."""

import pytest

from ollama_deploy import playbook
from tests.unit.agreement.fleet import deployed, host, run


def chat(name="qwen3:8b", **options):
    return {"name": name, "serve_as": "chat", **options}


def test_when_no_weights_fit_all_the_hosts_of_that_name_are_refused_and_no_others():
    large, small, other = host(64, chat(quant="q8_0")), host(11, chat()), host(64)
    run(large=large, small=small, other=other)
    assert (large.refusal, other.refusal) == (small.refusal, None)
    assert small.refusal.splitlines()[:3] == [
        "No weights of chat fit all of its hosts.",
        "  large: qwen3:8b as Q8_0",
        "  small: qwen3:8b as Q4_K_M or Q8_0",
    ]
    assert "small cannot serve Q8_0: needs " in small.refusal
    assert "allow a smaller `quant` on every host" in small.refusal


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (chat(quant="q8_0"), chat(quant="q4_K_M"), "allow no quant in common"),
        (chat("qwen3:8b-q8_0"), chat("qwen3:8b-q4_K_M"), "allow no quant in common"),
        (chat(quant="fp16"), chat(), "allow no quant in common"),
        (chat(), chat("llama3.1:8b"), "would be a different model"),
        (chat(), chat("qwen3:4b") | {"serve_as": "CHAT:latest"}, "would be a different model"),
        (chat(system="Be brief."), chat(system="Be kind."), "`system`.\n  "),
        (chat(template="{{ .Prompt }}"), chat(), "`template`.\n  first: one\n  second: none"),
        (chat(parameters={"seed": 1}), chat(parameters={"seed": 2}), "differ in its `parameters`"),
    ],
)
def test_inventories_that_contradict_each_other(first, second, cause):
    hosts = {"first": host(64, first), "second": host(64, second)}
    run(**hosts)
    for each in hosts.values():
        assert cause in each.refusal
        assert all(word in each.refusal for word in (*hosts, "`serve_as` of its own"))
        assert "Be brief" not in each.refusal


def test_threads_and_the_order_of_parameters_are_no_difference():
    first = host(64, chat(parameters={"seed": 1, "top_k": 5, "num_thread": 2}))
    run(first=first, second=host(64, chat(parameters={"top_k": 5, "seed": 1})))
    assert first.refusal is None


@pytest.mark.parametrize("unable", [host(11, chat()), host(64, chat(quant="q4_K_M"))])
def test_only_the_host_that_cannot_match_an_absent_member_is_refused(unable):
    able = host(64, chat())
    run(deployed(away=host(64, chat())), able=able, unable=unable)
    assert able.quants == ["Q8_0"]
    assert unable.refusal.startswith("unable cannot serve chat with the weights that are on away.")
    assert "away, which is not in this run: qwen3:8b-q8_0 as Q8_0" in unable.refusal
    assert "plan these hosts together with away" in unable.refusal


def test_a_refused_host_holds_its_other_names_to_what_it_serves():
    stored = deployed(both=host(12, chat(), "qwen3:8b"))
    both, bystander = host(64, chat(quant="q8_0"), "qwen3:8b"), host(64)
    run(stored, both=both, rival=host(64, chat(quant="q4_K_M")), bystander=bystander)
    assert both.refusal
    assert bystander.quants == ["Q4_K_M"]
    assert "to match both, which was refused." in bystander.report


def test_a_host_that_the_agreement_missed_does_not_go_on_alone():
    late = host(64)
    planned = playbook.plan_as_agreed(late.plan(), late.survey, late.variables, None)
    assert "`strategy: linear`" in planned["refusal"]
