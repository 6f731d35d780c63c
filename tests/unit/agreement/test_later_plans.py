"""Every later plan of a run keeps to the agreed weights."""

import pytest

from ollama_deploy import playbook, transaction_steps
from ollama_deploy.units import GIB, KIB
from tests.unit.agreement.fleet import host, published, run
from tests.unit.deploy.test_record import L40S
from tests.unit.nvidia.test_driver import pci
from tests.unit.tuning.test_tuner import outcome
from tests.unit.verify.test_overflow import KILLED


@pytest.fixture(autouse=True)
def simulated_registry(monkeypatch):
    def describe_all(survey, settings, show):
        return list(map(published, settings.models))

    monkeypatch.setattr(playbook, "describe_all", describe_all)


def agreed(*, other):
    ours = host(64)
    run(ours=ours, other=other)
    return ours


def quant(planned):
    return planned["plan"]["models"][0]["quant"]


def pinned():
    return host(64, {"name": "qwen3:8b", "quant": "q8_0"})


def test_after_a_change_of_release():
    ours = agreed(other=host(12))
    ours.survey["memory"] |= {"total_bytes": 128 * GIB, "available_bytes": 127 * GIB}
    again = transaction_steps.plan_again(ours.planned, ours.survey, ours.variables)
    assert (quant(again), again["agreed"]) == ("Q4_K_M", ours.planned["agreed"])


def with_driver(memory_mib):
    bare = host(64, facts={"gpus": pci("ffff")}, install_driver=True)
    run(bare=bare, other=pinned())
    assert bare.refusal is None
    card = L40S | {"memory.total": str(memory_mib)}
    ready = host(64, facts={"nvidia": {"smi": {"cards": [card]}}})
    assert quant(ready.plan()) == "Q4_K_M"
    return ready.plan(bare.planned["agreed"])


def test_once_a_bare_card_has_shown_its_memory():
    assert quant(with_driver(12_000)) == "Q8_0"


def test_a_card_that_turns_out_too_small_is_refused():
    refusal = " ".join(with_driver(8000)["refusal"].split())
    assert "qwen3:8b-fit is held to Q8_0, to match other. Run again with all" in refusal


def stepped_down(ours, room_gib):
    model = {"serve_as": "qwen3:8b-fit", "error": "llama-server process has terminated"}
    evidence = {"pid": 7, "version": "0.40.16", "listeners": [], "environment": {}}
    evidence |= {"models": [model], "oom_kills": [KILLED.format(room_gib * GIB // KIB)]}
    return transaction_steps.correct(ours.planned, ours.survey, ours.variables, evidence, 0)


def test_an_overflow_costs_context_and_not_the_quant():
    alone = host(64)
    run(alone=alone)
    assert quant(stepped_down(alone, 11)["planned"]) == "Q4_K_M"
    ours = agreed(other=pinned())
    smaller = stepped_down(ours, 11)["planned"]
    assert (quant(smaller), smaller["agreed"]) == ("Q8_0", ours.planned["agreed"])
    assert "is held to Q8_0, to match other." in stepped_down(ours, 7)["refusal"]


def test_tuning():
    ours = host(64, {"name": "qwen3:8b", "context": 1024}, tune=True, parallel=1)
    run(ours=ours, other=host(12))
    next_step = transaction_steps.start_tuning(ours.planned, ours.survey, ours.variables)
    steps = [next_step(ours.survey, {})]
    while steps[-1]["trial"]:
        steps.append(next_step(ours.survey, {"outcome": outcome()}))
    assert len(steps) > 2
    assert {quant(step["planned"]) for step in steps} == {"Q4_K_M"}
    assert steps[-1]["planned"]["agreed"] == ours.planned["agreed"]


def test_files_that_have_changed_meanwhile_are_refused():
    ours = agreed(other=host(12))
    [term] = ours.planned["agreed"]
    assert "have changed since" in ours.plan([term | {"weights": "sha256:0"}])["refusal"]
