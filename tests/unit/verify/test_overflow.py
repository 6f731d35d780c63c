"""Stepping down from a plan that overflowed, on simulated hosts.

The kernel's line and the failed CPU allocation are recorded from Ollama 0.24.0 and 0.40 in the lab.
The GPU's lines are written in the formats of llama.cpp.
"""

import pytest

from ollama_deploy.deploy.record import inputs_digest
from ollama_deploy.errors import DeployError
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.units import GIB, KIB, MIB
from ollama_deploy.verify.correction import require_correctable, step_down
from ollama_deploy.verify.evidence import Evidence, FillEvidence
from ollama_deploy.verify.overflow import find_overflows
from tests.unit.deploy.builders import deployment, settings, survey
from tests.unit.radeon import hosts
from tests.unit.verify.server_logs import STARTING, filtered

CPU, CARD = survey(), hosts.host(hosts.xtx())
NO_CACHE = "ggml_backend_cpu_buffer_type_alloc_buffer: failed to allocate buffer of size {}"
NO_MEMORY = "ggml_vulkan: vk::Device::allocateMemory: ErrorOutOfDeviceMemory"
KILLED = (
    "Memory cgroup out of memory: Killed process 21836 (llama-server) total-vm:1610268kB, "
    "anon-rss:{}kB, file-rss:4008kB, shmem-rss:0kB, UID:995 pgtables:1236kB oom_score_adj:0"
)


def evidence(made, *lines, error=None, size_vram=GIB, **more):
    model = {"serve_as": made.models[0].serve_as, "log": filtered(STARTING, *lines), "error": error}
    model["running"] = None if error else {"size": GIB, "size_vram": size_vram}
    return Evidence(pid=7, version="0.40.16", listeners=[], environment={}, models=[model], **more)


def buffer(device, kind, size_bytes):
    return f"load: {device} {kind} buffer size = {size_bytes / MIB:.2f} MiB"


def using(free_bytes):
    card = "(AMD Radeon RX 7900 XTX) (0000:03:00.0)"
    return f"llama_model_load: using device Vulkan0 {card} - {free_bytes // MIB} MiB free"


def spill(made, missing_bytes, free_bytes=24 * GIB, **more):
    [model] = made.plan.models
    lines = [using(free_bytes), "load_tensors: offloaded 30/37 layers to GPU"]
    lines += [buffer("Vulkan0", "model", model.gpu_weights_bytes - missing_bytes // 4)]
    return evidence(made, *lines, buffer("CPU", "KV", missing_bytes * 3 // 4), **more)


def remembering(host, made, **changes):
    return host.replace(record=made.record.replace(**changes).model_dump(mode="json"))


def corrected(host, found, step=0, **variables):
    made = deployment(host, **variables)
    overflows = list(find_overflows(made, found, step))
    require_correctable(made, overflows, settings(**variables), step)
    return step_down(
        made, overflows, lambda c: deployment(remembering(host, made, ceiling=c), **variables)
    )


def usable(made):
    return made.platform.hardware.usable_bytes


@pytest.mark.parametrize("missing_bytes", [64 * MIB, GIB, 6 * GIB])
def test_the_next_plan_gives_up_what_did_not_fit_the_gpu(missing_bytes):
    made = deployment(CARD)
    required_bytes = made.plan.models[0].required_bytes
    smaller = corrected(CARD, spill(made, missing_bytes))

    assert usable(smaller) == pytest.approx(required_bytes * 0.98 - missing_bytes, abs=MIB)
    assert smaller.plan.models[0].required_bytes < required_bytes - missing_bytes


def test_a_load_wholly_on_the_cpu_is_measured_by_what_the_card_had_free():
    made = deployment(CARD)
    found = evidence(made, using(9 * GIB), buffer("CPU", "model", 8 * GIB), size_vram=0)

    assert 8.5 * GIB < usable(corrected(CARD, found)) < 9.25 * GIB


def test_the_server_that_refuses_a_load_says_how_much_it_has():
    error = "model requires more system memory (30.1 GiB) than is available (12.0 GiB)"
    smaller = corrected(CPU, evidence(deployment(CPU), error=error))

    assert 11 * GIB < usable(smaller) <= 13 * GIB
    assert smaller.plan.models[0].total_bytes <= 12 * GIB


@pytest.mark.parametrize(("step", "room_bytes"), [(0, 13 * GIB), (1, 9 * GIB)])
def test_a_failed_allocation_bounds_the_memory(step, room_bytes):
    lines = buffer("CPU", "model", 5 * GIB), NO_CACHE.format(16 * GIB)
    found = evidence(deployment(CPU), *lines, error="llama runner process has terminated")

    assert usable(corrected(CPU, found, step)) == pytest.approx(room_bytes, abs=GIB * 0.7)


def test_a_killed_runner_is_measured_by_the_kernel():
    kills = [KILLED.format(10 * GIB // KIB)]
    found = evidence(
        deployment(CPU), error="model runner has unexpectedly stopped", oom_kills=kills
    )

    assert 8 * GIB < usable(corrected(CPU, found)) < 9.5 * GIB


def test_memory_that_runs_out_only_as_the_context_fills_is_an_overflow_too():
    made = deployment(CPU)
    found = evidence(made, size_vram=0, oom_kills=[KILLED.format(10 * GIB // KIB)])
    filled = found.models[0].replace(fill=FillEvidence(error="its runner died"))

    assert not any(find_overflows(made, found))
    assert usable(corrected(CPU, found.replace(models=(filled,)))) < 9.5 * GIB


def test_a_guess_below_the_smallest_plan_is_raised_to_it_and_a_measurement_is_not():
    lines = buffer("CPU", "model", GIB), NO_CACHE.format(8 * GIB)
    guess = evidence(deployment(CPU), *lines, error="llama runner process has terminated")
    error = "model requires more system memory (30.1 GiB) than is available (2.0 GiB)"

    assert corrected(CPU, guess, step=1).plan.models[0].context == 4096
    with pytest.raises(DeployError, match="No smaller plan fits"):
        corrected(CPU, evidence(deployment(CPU), error=error))


def test_failed_memory_is_told_from_the_buffer_that_failed():
    made, died = deployment(CARD), "llama-server process has terminated"
    on_gpu = "alloc_tensor_range: failed to allocate Vulkan0 buffer of size 1073741824"
    [gpu], [ram] = (
        find_overflows(made, evidence(made, line, error=died))
        for line in (on_gpu, on_gpu.replace("Vulkan0", "Vulkan_Host"))
    )

    assert (gpu.of_gpu, ram.of_gpu) == (True, False)


def test_residents_that_evict_each_other_get_smaller_caches():
    models = [{"name": name, "resident": True} for name in ("qwen3:8b", "llama3.2:3b")]
    made = deployment(CPU, models=models)
    found = evidence(made, size_vram=0, still_loaded=[made.models[1].serve_as])
    smaller = corrected(CPU, found, models=models)

    assert smaller.plan.models[0].ram_bytes < made.plan.models[0].ram_bytes * 0.75


def test_other_faults_are_no_overflow():
    made = deployment(CARD)
    foreign = {"names": [], "state": "idle"}
    for found in (
        evidence(made, error="timed out waiting for llama-server to start"),
        evidence(made, "ggml_vulkan: ErrorDeviceLost", "failed to allocate", error="EOF"),
        evidence(made, "ggml_vulkan: No devices found", buffer("CPU", "model", GIB), size_vram=0),
        evidence(made, buffer("CPU", "model", GIB), size_vram=0),
        spill(made, GIB, loaded=[foreign]),
    ):
        assert not any(find_overflows(made, found))


def test_a_pin_stays_and_a_wholly_pinned_plan_or_a_third_overflow_fails():
    models = [{"name": "qwen3:8b", "context": "32K"}]
    found = spill(deployment(CARD, models=models), 4 * GIB)

    assert corrected(CARD, found, models=models).plan.models[0].context == 32768
    with pytest.raises(DeployError, match="both pinned"):
        corrected(CARD, found, models=models, parallel=1)
    with pytest.raises(DeployError, match="twice stepped down"):
        corrected(CARD, found, step=2, models=models)


def test_the_host_keeps_the_smaller_plan_until_it_is_told_to_forget_or_its_hardware_changes():
    made = deployment(CARD)
    smaller = corrected(CARD, spill(made, 64 * MIB))
    host = remembering(CARD, smaller)
    upgraded = remembering(hosts.host(hosts.xtx(), hosts.xtx(bus=6)), smaller)

    assert deployment(host).record == smaller.record
    assert "ollama_forget_overflow" in " ".join(deployment(host).notes)
    assert deployment(host, version="0.33.0").record.ceiling == smaller.record.ceiling
    assert deployment(host, forget_overflow=True).record == made.record
    assert deployment(upgraded).record.ceiling is None


@pytest.mark.parametrize(("free_bytes", "is_kept"), [(24 * GIB, False), (20 * GIB, True)])
def test_another_model_gets_the_limit_only_if_the_server_reported_less_memory(free_bytes, is_kept):
    smaller = corrected(CARD, spill(deployment(CARD), 3 * GIB, free_bytes))
    other = deployment(remembering(CARD, smaller), models=["llama3.2:3b"])

    assert (other.record.ceiling is not None) == is_kept


@pytest.mark.parametrize(("available_bytes", "is_kept"), [(60 * GIB, True), (12 * GIB, False)])
def test_a_host_that_was_only_busy_holds_no_other_model_to_that(available_bytes, is_kept):
    error = "model requires more system memory (30.1 GiB) than is available (12.0 GiB)"
    found = evidence(deployment(CPU), error=error, available_ram_bytes=available_bytes)
    other = deployment(remembering(CPU, corrected(CPU, found)), models=["llama3.2:3b"])

    assert (other.record.ceiling is not None) == is_kept


def test_a_pin_on_another_name_for_the_model_does_not_stop_the_step_down():
    models = ["qwen3:8b", {"name": "qwen3:8b", "serve_as": "short", "context": 2048}]
    made = deployment(CARD, models=models, parallel=2)
    found = evidence(made, NO_MEMORY, error="llama-server process has terminated")

    assert usable(corrected(CARD, found, models=models, parallel=2)) < usable(made)


def test_a_host_that_never_overflowed_stores_nothing_of_it():
    made, request = deployment(CARD), PlanRequest(models=(settings().models[0].request(),))

    assert "ceiling" not in made.record.model_dump()
    assert made.record.inputs == inputs_digest(request, made.platform.hardware)
