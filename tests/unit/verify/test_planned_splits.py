"""Judging loads that are planned to be partly in RAM, wholly on the CPU, or to draft."""

import pytest

from ollama_deploy.units import GIB, MIB
from ollama_deploy.verify.causes import LOST_GPU
from ollama_deploy.verify.drafting import draft_problems
from ollama_deploy.verify.evidence import Evidence, RunnerEvidence, Running
from ollama_deploy.verify.live import live_problems
from ollama_deploy.verify.logs import read_load
from ollama_deploy.verify.offload import placement_problems
from ollama_deploy.verify.problems import find_problems, restart_reason
from tests.unit.deploy.builders import deployment
from tests.unit.radeon.hosts import host, xtx
from tests.unit.verify.server_logs import filtered, llama_server, recorded

EMBEDDER = {"name": "nomic-embed-text", "device": "cpu"}
MADE = deployment(host(xtx()), models=["qwen3:8b", EMBEDDER])
WHOLE, ON_CPU = MADE.plan.models
EXPERTS = recorded("ollama-0.33-experts")  # 716 MiB of weights on the GPU, and 798 in RAM
DRAFTING = recorded("ollama-0.33-drafting")


def split(offload, layers, on_gpu_mib, in_ram_mib):
    sizes = {"gpu_weights_bytes": on_gpu_mib * MIB, "offloaded_bytes": in_ram_mib * MIB}
    return WHOLE.replace(offload=offload, offloaded_layers=layers, host_weights_bytes=0, **sizes)


def verdict(planned, log, size_vram=GIB // 2):
    lines = None if log is None else filtered(log)
    found = RunnerEvidence(
        running=Running(size=GIB, size_vram=size_vram), log=lines, holds_gpu=True
    )
    return "".join(placement_problems(MADE.platform.hardware, planned, found))


@pytest.mark.parametrize(("on_gpu_mib", "in_ram_mib"), [(715, 799), (316, 1197), (0, 1513)])
def test_the_planned_split_passes_and_so_does_a_better_one(on_gpu_mib, in_ram_mib):
    assert verdict(split("experts", 19, on_gpu_mib, in_ram_mib), EXPERTS) == ""


def test_half_a_layers_experts_too_many_in_ram_fail():
    found = verdict(split("experts", 12, 746, 767), EXPERTS)

    assert "only 716 MiB of its weights on the GPU, where the plan has 746 MiB. Stop other" in found


@pytest.mark.parametrize(
    ("line", "changed", "expected"),
    [
        ("offloaded 25/25", "offloaded 24/25", "only 24 of 25 layers on the GPU, where the plan"),
        ("Vulkan0 KV buffer", "CPU KV buffer", "12 MiB of its cache on the CPU"),
        (" -np ", " --no-mmproj-offload -np ", "vision projector on the CPU"),
        ("Vulkan0", "CPU", "fell back to the CPU"),
    ],
)
def test_nothing_but_experts_may_be_in_ram(line, changed, expected):
    assert expected in verdict(split("experts", 19, 316, 1197), EXPERTS.replace(line, changed))


def test_a_split_that_was_not_planned_still_fails():
    assert "has part of 14 layers on the CPU" in verdict(WHOLE, EXPERTS, size_vram=GIB)


@pytest.mark.parametrize(("layers", "passes"), [(21, False), (22, True), (30, True)])
def test_no_more_layers_may_be_in_ram_than_planned(layers, passes):
    log = recorded("ollama-0.33-some-layers").replace("llvmpipe", "Radeon")

    found = verdict(split("layers", layers, 30, 110), log)

    assert (
        found == "" if passes else "only 9 of 31 layers on the GPU, where the plan has 10" in found
    )


def test_without_its_log_a_split_is_held_to_what_ollama_reports():
    assert verdict(split("experts", 19, 500, 1013), None) == ""
    assert "has only 512 MiB on the GPU" in verdict(split("experts", 19, 600, 913), None)


def test_a_mapped_stretch_of_the_file_is_not_counted_twice():
    """This build gives 781 MiB for the buffer, where its own dry run found 417 MiB in RAM."""
    load = read_load(filtered(llama_server(name="experts-on-cpu")))

    assert load.weights_bytes(on_gpu=False) == pytest.approx(417 * MIB, abs=2 * MIB)
    assert read_load(filtered(EXPERTS)).weights_bytes(on_gpu=False) // MIB == 798


def test_an_embedder_that_is_planned_for_the_cpu_must_be_there():
    log = recorded("ollama-0.33-embedder-on-cpu")

    assert verdict(ON_CPU, log, size_vram=0) == ""
    assert "is on a GPU, but the plan is for the CPU" in verdict(ON_CPU, EXPERTS)
    assert "with num_gpu 0" in verdict(WHOLE, log, size_vram=0)
    assert LOST_GPU in verdict(WHOLE, log.replace(" -ngl 0", ""), size_vram=0)


def server(**found):
    version, environment = MADE.installation.version, MADE.environment.public
    return Evidence(pid=7, version=version, listeners=[], environment=environment, **found)


def test_a_runner_on_the_cpu_that_fails_has_not_lost_a_gpu():
    log = filtered(recorded("ollama-0.33-embedder-on-cpu"))
    found = server(models=[{"serve_as": ON_CPU.serve_as, "error": "EOF", "log": log}])

    [problem] = find_problems(MADE, found)

    assert (LOST_GPU in problem, restart_reason(MADE, found)) == (False, None)


UNABLE = DRAFTING.replace("context initialized", "not supported by this context")
SILENT = "\n".join(line for line in DRAFTING.splitlines() if "speculative" not in line)


@pytest.mark.parametrize(
    ("tokens", "parameter", "log", "expected"),
    [
        (3, 3, DRAFTING, ""),
        (0, 0, EXPERTS, ""),
        (3, 3, "", ""),  # The log no longer goes back to the load.
        (0, None, DRAFTING, ""),  # The plan leaves it to the tag.
        (3, 3, EXPERTS, "started without a draft, but the plan has it with a draft of 3 tokens"),
        (4, None, DRAFTING, "started with a draft of 3 tokens"),
        (0, 0, DRAFTING, "but the plan has it without a draft"),
        (3, 3, UNABLE, "does not draft: its runner was asked to, and logged 'srv"),
        (3, 3, SILENT, "logged no draft context"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_runner_must_draft_as_planned(tokens, parameter, log, expected):
    parameters = {} if parameter is None else {"draft_num_predict": parameter}
    planned = WHOLE.replace(draft_tokens=tokens, parameters=parameters)

    found = "".join(draft_problems(planned, RunnerEvidence(log=filtered(log))))

    assert expected in found if expected else found == ""


@pytest.mark.parametrize(
    ("planned", "expected"),
    [
        (split("experts", 19, 316, 1197), ""),
        (split("experts", 9, 946, 567), "of its weights on the GPU"),
        (split("experts", 19, 316, 1197).replace(draft_tokens=3), "without a draft"),
    ],
)
def test_every_run_and_status_hold_a_live_server_to_the_same(planned, expected):
    made = MADE.replace(plan=MADE.plan.replace(models=(planned, ON_CPU)), is_deployed=True)
    logs = ((EXPERTS, 5), (recorded("ollama-0.33-embedder-on-cpu"), 0))
    loaded = [
        {
            "names": [served.stored_serve_as],
            "state": "answering",
            "running": {"size": 9, "size_vram": size_vram, "context_length": model.context},
            "log": filtered(log),
        }
        for served, model, (log, size_vram) in zip(made.models, made.plan.models, logs, strict=True)
    ]

    found = " ".join(live_problems(made, server(loaded=loaded)))

    assert expected in found if expected else found == ""


def test_a_load_under_another_name_is_not_judged_for_its_draft_or_device():
    hardware, planned = MADE.platform.hardware, WHOLE.replace(draft_tokens=2, device="cpu")

    def problems(name):
        running = {"name": name, "size": 9, "size_vram": 9}
        found = RunnerEvidence(running=running, log=filtered(recorded("ollama-0.33-whole")))
        return [*draft_problems(planned, found), *placement_problems(hardware, planned, found)]

    assert (len(problems(planned.serve_as)), problems(planned.tag)) == (2, [])
