import pytest

from ollama_deploy.errors import DeployError
from ollama_deploy.platforms.nvidia import assess
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.presets import find_preset
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.units import GIB, MIB
from tests.lab.nvidia.smi import CARDS, NA, card
from tests.unit.deploy.builders import deployment, description, settings

OWN_MEMORY = [model for model in CARDS if model != "dgx-spark"]


def hardware(host):
    return assess(host, settings()).hardware


def busy(used_mib):
    return card("l40s", changes={"memory.used": used_mib, "memory.free": 45460 - used_mib})


@pytest.mark.parametrize("model", OWN_MEMORY)
def test_a_bare_card_gets_the_plan_of_its_preset(gpu_host, model):
    deployed = deployment(gpu_host(card(model)))
    request = PlanRequest(models=(settings().models[0].request(),))
    preset = find_preset(model).hardware()
    on_the_command_line = plan(request, [description("qwen3:8b")], preset)

    assert deployed.platform.hardware.usable_bytes == preset.usable_bytes
    assert deployed.plan.choices() == on_the_command_line.choices()
    assert deployed.plan.environment == on_the_command_line.environment
    assert not deployed.needs_preparing


def test_an_a6000_without_ecc_has_more_than_its_preset(gpu_host):
    host = gpu_host(card("rtx-a6000", changes={"memory.total": 49140}))
    assert hardware(host).usable_bytes == (49140 - 610) * MIB


def test_a_dgx_spark_is_sized_from_ram_less_what_the_gpu_cannot_have(gpu_host):
    memory = {"total_bytes": 120 * GIB, "available_bytes": 117 * GIB, "cma_free_bytes": 9 * GIB}
    found = hardware(gpu_host(card("dgx-spark"), memory=memory))
    assert (found.unified, found.usable_bytes) == (True, 108 * GIB)


def test_our_model_on_a_dgx_spark_is_not_held_by_others(gpu_host):
    host = gpu_host(
        card("dgx-spark"),
        memory={"total_bytes": 120 * GIB, "available_bytes": 37 * GIB},
        server={"loaded": [{"size_vram": 80 * GIB}]},
    )
    assert hardware(host).usable_bytes == 116 * GIB


@pytest.mark.parametrize("name", ["gpt-oss:120b", "qwen3.5:122b", "llama3.3:70b"])
def test_a_dgx_spark_gets_the_plan_of_its_preset(gpu_host, name):
    preset = find_preset("dgx-spark").hardware()
    memory = {"total_bytes": preset.ram_bytes, "available_bytes": preset.ram_bytes - 3 * GIB}
    made = deployment(gpu_host(card("dgx-spark"), memory=memory), models=[name])
    request = PlanRequest(models=(settings(models=[name]).models[0].request(),))

    assert made.plan.usable_bytes == preset.usable_bytes == preset.ram_bytes - 4 * GIB
    assert made.plan.choices() == plan(request, [description(name)], preset).choices()


def test_another_card_with_no_memory_figure_is_refused(gpu_host):
    with pytest.raises(DeployError, match=r"memory of GPU 0 \(NVIDIA L4\) as '\[N/A\]'"):
        hardware(gpu_host(card("l4", changes={"memory.total": NA})))


@pytest.mark.parametrize("field", ["fabric.state", "compute_cap", "memory.reserved", "memory.free"])
def test_a_field_that_the_driver_does_not_know_is_done_without(gpu_host, field):
    host = gpu_host(card("l40s", changes={field: None}))
    assert hardware(host).usable_bytes // MIB in (45459, 45460)
    assert assess(host, settings()).notes == ()


def test_the_few_mib_of_an_idle_card_change_nothing(gpu_host):
    assert hardware(gpu_host(busy(4))).usable_bytes == 45460 * MIB


def test_other_programs_are_subtracted_and_our_runner_is_not(gpu_host):
    programs = [
        {"gpu_uuid": card("l40s")["uuid"], "pid": pid, "used_memory": size}
        for pid, size in ((71, 30000), (99, 5000))
    ]
    host = gpu_host(busy(35000), state={"programs": programs}, server={"pids": [70, 71]})
    assert hardware(host).gpus[0].held_bytes == 5000 * MIB


def test_without_a_list_of_programs_the_server_says_what_is_ours(gpu_host):
    server = {"pids": [70], "loaded": [{"size_vram": 30000 * MIB}]}
    assert hardware(gpu_host(busy(30500), server=server)).gpus[0].held_bytes == 0
    assert hardware(gpu_host(busy(30500))).gpus[0].held_bytes == 30500 * MIB


def test_the_plan_is_kept_for_the_same_card_and_made_afresh_for_another(gpu_host):
    def context(*cards, record=None):
        decided = deployment(gpu_host(*cards, record=record), models=["qwen3:32b"])
        return decided.plan.choices(), decided.record.model_dump(mode="json")

    cramped, record = context(busy(20000))

    assert context(card("l40s"), record=record)[0] == cramped
    # An A6000 has the same memory, to within 2 MiB.
    assert context(card("rtx-a6000"), record=record)[0] == context(card("rtx-a6000"))[0] != cramped
