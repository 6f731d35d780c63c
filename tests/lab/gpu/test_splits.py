"""Our predicted split against what the real llama-server does on the simulated card."""

import re
from bisect import bisect_left

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.load_log import telling_lines

from ollama_deploy.models.describe import describe_model
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.hardware import Gpu
from ollama_deploy.sizing.machines import radeon_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.units import GIB, MIB
from ollama_deploy.verify.drafting import draft_problems
from ollama_deploy.verify.evidence import RunnerEvidence
from ollama_deploy.verify.logs import read_load
from ollama_deploy.verify.offload import placement_problems
from tests.lab import gpu
from tests.lab.gpu.runner import ALLOCATED, FITTED, READY, runner_log
from tests.lab.tiny_models import drafting_model, experts_model
from tests.oracle.models import MODELS
from tests.oracle.weightless import recorded_shapes, write_weightless


def card(vram_bytes):
    return radeon_hardware([Gpu(name="Radeon RX 7900 XTX", total_bytes=vram_bytes)], 512 * GIB)


def planned_for(found, vram_bytes, context=2048, **wishes):
    wanted = ModelRequest(name=found.name, context=context, **wishes)
    request = PlanRequest(models=(wanted,), parallel=1, kv_cache_type="f16")
    return plan(request, [found], card(vram_bytes)).models[0]


def loaded(weights, planned, vram_bytes, until=ALLOCATED):
    log = runner_log(weights, planned, vram_bytes, until)
    return RunnerEvidence(log=telling_lines(log.splitlines()))


def test_a_real_load_leaves_no_more_experts_in_ram_than_planned_and_a_worse_one_fails():
    weights = experts_model()
    size_bytes, hardware = gpu.SMALL_CARD_BYTES, card(gpu.SMALL_CARD_BYTES)
    planned = planned_for(describe_model(str(weights)), size_bytes)

    found, worse = (loaded(weights, planned, size_bytes - held) for held in (0, 550 * MIB))

    load = read_load(found.log)
    in_ram_bytes = load.weights_bytes(on_gpu=False) - planned.host_weights_bytes
    assert (planned.offload, load.offloaded_layers) == ("experts", (25, 25))
    assert planned.offloaded_bytes - 512 * MIB < in_ram_bytes <= planned.offloaded_bytes
    assert list(placement_problems(hardware, planned, found)) == []
    assert "of its weights on the GPU" in next(placement_problems(hardware, planned, worse))


def test_a_runner_that_really_drafts_is_told_from_one_that_does_not(tmp_path):
    (weights := tmp_path / "model.gguf").write_bytes(drafting_model())
    found = describe_model(str(weights))
    drafting, plain = (planned_for(found, GIB, draft=tokens, device="cpu") for tokens in (3, 0))

    with_draft, without = (loaded(weights, planned, GIB, READY) for planned in (drafting, plain))

    assert list(draft_problems(drafting, with_draft)) == []
    assert "was started without a draft" in next(draft_problems(drafting, without))
    assert (read_load(with_draft.log).drafts, read_load(without.log).drafts) == (True, False)


def fitted(log):
    """The layers and the MiB of weights that the engine chose to put on the card."""
    layers, used = re.findall(r"(\d+) layers(?: \(.*\))?, +(\d+) MiB used", log)[-1]
    return int(layers), int(re.findall(rf"\( *{used} = +(\d+) \+", log)[-1])


@pytest.mark.parametrize(
    ("name", "context", "offload", "gibibytes"),
    [
        ("gpt-oss-20b", 32768, "auto", 12),
        ("qwen3-30b-a3b", 65536, "auto", 24),
        ("qwen3.5-122b-a10b", 131072, "auto", 32),
        ("glm-4.7-flash-30b", 32768, "auto", 16),
        ("llama-3.1-8b", 65536, "layers", 12),
        ("gemma-3-27b", 32768, "layers", 24),
        ("qwen3-30b-a3b", 65536, "layers", 6),
    ],
)
def test_at_real_sizes_the_split_is_no_worse_than_planned(
    name, context, offload, gibibytes, tmp_path
):
    """On a common card, and on the smallest that the plan accepts. The files have no weights."""
    model, weights = MODELS[name], tmp_path / "model.gguf"
    write_weightless(weights, model.architecture, model.keys, recorded_shapes(name))
    found = describe_model(str(weights))
    sizes = range(GIB, gibibytes * GIB + 1, 16 * MIB)
    least = bisect_left(
        sizes, True, key=lambda size: planned_for(found, size, context, offload=offload).fits
    )

    for vram_bytes in (sizes[least], sizes[-1]):
        planned = planned_for(found, vram_bytes, context, offload=offload)
        layers, weights_mib = fitted(runner_log(weights, planned, vram_bytes, until=FITTED))

        in_ram = planned.offloaded_layers if planned.offload == "layers" else 0
        assert layers >= model.keys["block_count"] + 1 - in_ram, vram_bytes / MIB
        assert weights_mib >= planned.gpu_weights_bytes // MIB, vram_bytes / MIB
