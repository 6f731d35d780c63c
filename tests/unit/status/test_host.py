"""The health and drift of a simulated host. Unless a test gives it one, it has no plan."""

import pytest

from ollama_deploy.models.names import stored_name
from ollama_deploy.status.host import host_status
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import STORE, deployment, survey
from tests.unit.verify.server_logs import filtered, recorded

NAME = "registry.ollama.ai/library/qwen3:8b-fit"
STORED = {
    "is_ours": True,
    "spelling": "qwen3:8b-fit",
    "size_bytes": 0,
    "files": [["a"]],
    "copies": [],
}
LIVE = {"pid": 7, "version": "0.33.0", "listeners": [], "environment": {}}


def status(backend=None, names=(NAME,), variables=None, choice=None, **server):
    record = deployment().record.model_dump(mode="json") | {"backend": backend}
    [chosen] = record["choices"]["models"]
    chosen |= choice or {}
    usage = {"store": STORE, "blob_sizes": {}, "log_since": None, "served": [NAME]}
    host = survey(
        record=record,
        server={"pids": [7], "version": "0.33.0", "live": LIVE, **server},
        usage=usage | {"names": dict.fromkeys((*names, stored_name(chosen["tag"])), STORED)},
    )
    return host_status(host.model_dump(), variables, {"refusal": "It does not fit."})["status"]


def test_asking_for_a_gpu_that_the_host_never_had_is_no_fault_of_the_host():
    found = status(variables={"ollama_backend": "cuda"})
    assert (found["health"], found["drift_unknown"]) == ("healthy", "It does not fit.")


@pytest.mark.parametrize(
    ("state", "problem"),
    [
        ({"backend": "cuda"}, "The GPU is gone"),
        (
            {"backend": "cuda", "loaded": [{"name": "qwen3:8b-fit", "size": GIB}]},
            "not wholly",
        ),
        ({"names": ()}, "qwen3:8b-fit was served"),
        ({"live": None, "version": None}, "not answering"),
    ],
)
def test_a_refused_plan_hides_no_fault(state, problem):
    found = status(**state)
    assert found["health"] == "unhealthy"
    assert problem in " ".join(found["problems"])


@pytest.mark.parametrize(
    ("choice", "size_vram", "is_fault"),
    [
        ({}, GIB // 2, True),
        ({"offloaded": True}, GIB // 2, False),
        ({"offloaded": True}, 0, True),
        ({"on_cpu": True}, 0, False),
    ],
)
def test_with_no_plan_the_record_says_what_may_be_in_ram(choice, size_vram, is_fault):
    loaded = [{"name": "qwen3:8b-fit", "size": GIB, "size_vram": size_vram}]

    found = status(backend="cuda", choice=choice, loaded=loaded)

    assert ("not wholly" in " ".join(found["problems"])) == is_fault


def test_a_split_load_is_sized_by_its_log():
    row = {"name": "qwen3:8b-fit", "size": 100, "size_vram": 92}
    log = filtered(recorded("ollama-0.33-experts"))
    runner = {"names": [NAME], "state": "answering", "running": row, "log": log}

    [model] = status(loaded=[row], live=LIVE | {"loaded": [runner]})["models"]

    assert model["size_bytes"] > GIB
    assert 0.3 < model["gpu_bytes"] / model["size_bytes"] < 0.6


@pytest.mark.parametrize(
    ("gateway_host", "drift"),
    [
        ("gw", []),
        ("other", ["leave the gateway on gw"]),
        (False, ["leave the gateway on gw", "remove the relay"]),
        (None, ["leave the gateway on gw", "remove the relay"]),
    ],
)
def test_a_gateway_that_the_inventory_has_taken_a_host_from_is_drift(gateway_host, drift):
    planned = deployment()
    usage = {"store": STORE, "blob_sizes": {}, "log_since": None, "served": [], "names": {}}
    record = planned.record.model_dump(mode="json")
    host = survey(record=record, usage=usage, proxies=["relay"], relay_gateway="gw")
    plan = planned.model_dump(mode="json") | {"refusal": None, "packages": []}

    found = host_status(host.model_dump(), {"ollama_gateway_host": gateway_host}, plan)

    assert found["status"]["drift"] == drift
