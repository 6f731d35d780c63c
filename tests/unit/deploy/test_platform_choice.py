"""Which processor a host's server is planned for. Every GPU here is simulated."""

from pathlib import PurePath

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import gpu_history, layout, server

from ollama_deploy.errors import DeployError
from tests.lab.nvidia.smi import MISMATCH, card
from tests.unit.deploy.builders import deployment, survey
from tests.unit.strix_halo.machines import BIG, tuned

NVIDIA_CARD = {"address": "0000:01:00.0", "vendor": "10de", "device": "2204"}
SMALL = {"models": ["qwen3:8b"]}


def smi(model, **changes):
    return {"smi": {"cards": [{k: str(v) for k, v in card(model, 0, changes).items()}]}}


def both(nvidia=None, **changes):
    gpus = [*tuned().gpus, NVIDIA_CARD]
    return tuned(gpus=gpus, nvidia=nvidia or smi("rtx-3090"), **changes)


def record_of(host, **variables):
    return deployment(host, **variables).record.model_dump(mode="json")


def backend(host, **variables):
    return deployment(host, **variables).platform.hardware.backend


@pytest.mark.parametrize(
    "past",
    [
        {"record": record_of(survey(nvidia=smi("l4")))},
        {"record": record_of(tuned())},
        {"gpu_history": {"configured": True}},
        {"gpu_history": {"configured": True, "library": "vulkan"}},
        {"gpu_history": {"devices": [("cpu", "cpu"), ("CUDA", "NVIDIA L4")]}},
        {"server": {"loaded": [{"name": "chat", "size_vram": 1}]}},
    ],
)
def test_a_host_that_lost_its_gpu_gets_the_cpu_only_with_consent(past):
    with pytest.raises(DeployError, match=r"shows no GPU .* ollama_backend: cpu"):
        deployment(survey(**past))

    consented = record_of(survey(**past), backend="cpu")
    assert backend(survey(record=consented)) == "cpu"


@pytest.mark.parametrize(
    "past",
    [
        {"gpu_history": {"configured": True, "library": "cpu"}},
        {"gpu_history": {"devices": [("cpu", "cpu"), ("Vulkan", "llvmpipe (LLVM 19)")]}},
        {"server": {"loaded": [{"name": "chat", "size_vram": 0}]}},
    ],
)
def test_a_host_that_never_had_one_gets_the_cpu(past):
    assert backend(survey(**past)) == "cpu"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (BIG, "vulkan"),  # too large for the card
        (SMALL, "cuda"),  # the same quant and context, and faster
        ({"models": ["qwen3:32b"]}, "cuda"),  # a better quant would be too slow to use
        ({"models": ["qwen3:32b"], "priority": "quality"}, "vulkan"),
        ({"models": ["qwen3-coder:30b"]}, "vulkan"),  # fast on both, and with more room
        (SMALL | {"backend": "vulkan"}, "vulkan"),
        ({"models": ["qwen3-coder:30b"], "gpus": [0]}, "cuda"),
    ],
)
def test_of_two_gpus_the_one_with_the_better_plan_is_used(variables, expected):
    assert backend(both(), **variables) == expected


@pytest.mark.parametrize("unit", [layout.UNIT, layout.COMPOSE_UNIT])
@pytest.mark.parametrize(
    ("host", "library"), [(survey(), "cpu"), (tuned(), "vulkan"), (survey(nvidia=smi("l4")), None)]
)
def test_our_own_files_tell_what_was_deployed(unit, host, library, tmp_path, monkeypatch):
    route = "docker" if unit == layout.COMPOSE_UNIT else "script"
    for file in deployment(host, install_method=route).rendered({}):
        (tmp_path / PurePath(file["path"]).name).write_text(file["text"] or "")
    monkeypatch.setattr(gpu_history, "CONFIG_DIR", tmp_path)
    monkeypatch.setattr(gpu_history, "DROP_IN", tmp_path / layout.DROP_IN.name)

    found = gpu_history.gpu_history(server.Server(unit, {}), record={})

    assert found == {"configured": True, "library": library}


def test_the_server_is_pinned_to_the_chosen_gpu_and_the_other_is_named():
    on_card, on_strix = deployment(both(), **SMALL), deployment(both(), **BIG)

    hidden = {"OLLAMA_VULKAN": "0", "ROCR_VISIBLE_DEVICES": "-1"}
    assert hidden.items() <= on_card.environment.public.items()
    assert "ollama_backend: vulkan chooses it" in on_card.notes[-1]
    assert on_strix.environment.public["OLLAMA_LLM_LIBRARY"] == "vulkan"
    assert "*nvidia*" in on_strix.environment.public["VK_LOADER_DRIVERS_DISABLE"]
    assert on_strix.environment.public["MESA_VK_DEVICE_SELECT"] == "1002:1586!"
    assert "NVIDIA GPU, which is not used" in on_strix.platform.notes[-1]
    assert "MESA_VK_DEVICE_SELECT" not in deployment(tuned()).environment.public


def test_a_deployed_choice_is_kept_when_a_card_is_added():
    record = record_of(tuned(), **SMALL)

    assert backend(both(record=record), **SMALL) == "vulkan"
    assert backend(both(record=record | {"backend": None}), **SMALL) == "vulkan"


def test_a_broken_card_is_passed_over_unless_it_is_the_one_in_use():
    broken = {"smi": {"complaint": MISMATCH["complaint"]}}

    assert "version mismatch" in deployment(both(broken), **SMALL).notes[-1]
    with pytest.raises(DeployError, match=r"version mismatch.* ollama_backend: vulkan"):
        deployment(both(broken, record=record_of(both(), **SMALL)), **SMALL)


def test_a_model_that_fits_neither_is_refused_for_both():
    model = {"name": "qwen3.5:122b-a10b", "offload": "none"}
    with pytest.raises(DeployError, match=r"(?s)does not fit.*NVIDIA GPU.*does not fit"):
        deployment(both(), **BIG | {"models": [model]}, max_load="40GiB")


def drop_in(host):
    return next(
        file["text"] for file in deployment(host).rendered({}) if "override" in file["path"]
    )


def test_every_start_command_brings_its_own_path():
    lines = [line for line in drop_in(survey(nvidia=smi("l4"))).splitlines() if "ExecStart" in line]

    assert len(lines) == 4
    assert all(line.startswith("ExecStartPre=-+/usr/bin/env PATH=/") for line in lines)


def test_wsl_needs_no_module_and_no_device_node():
    host = survey(nvidia=smi("rtx-4090") | {"wsl": True})

    assert backend(host) == "cuda"
    assert "nvidia" not in drop_in(host)


@pytest.mark.parametrize(
    "facts",
    [smi("rtx-4090", driver_version="536.40"), {"smi": {"complaint": MISMATCH["complaint"]}}],
)
def test_wsl_never_gets_a_linux_driver_or_a_reboot(facts):
    with pytest.raises(DeployError, match="driver in Windows"):
        deployment(survey(nvidia=facts | {"wsl": True}), install_driver=True, allow_reboot=True)
