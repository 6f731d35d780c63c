"""Judging one load by its weights and its device, and judging a speed.

The model is the lab's SmolLM2 at Q8_0, as recorded. Lines that no recording has are written in the
formats of llama.cpp and Ollama.
"""

import pytest

from ollama_deploy.models.description import Description, Weights
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.hardware import Gpu
from ollama_deploy.sizing.machines import nvidia_hardware, radeon_hardware, strix_halo_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.sizing.speed import Rate
from ollama_deploy.units import GIB, MIB
from ollama_deploy.verify.causes import LOST_GPU
from ollama_deploy.verify.evidence import RunnerEvidence, Running
from ollama_deploy.verify.offload import placement_problems
from ollama_deploy.verify.speed import speed_warning
from tests.unit.sizing.builders import description_of, keys_of
from tests.unit.verify.server_logs import STARTING, filtered, recorded, said

STRIX = strix_halo_hardware(128 * GIB, "vulkan")
L4 = nvidia_hardware([Gpu(name="NVIDIA L4", total_bytes=22 * GIB, uuid="GPU-1a")], 64 * GIB)
XTX = Gpu(name="Radeon RX 7900 XTX", total_bytes=24 * GIB, address="0000:01:00.0")
RADEON, TWIN = (radeon_hardware([g], 64 * GIB) for g in (XTX, XTX.replace(address="0000:06:00.0")))
SMOL = {"total": 136.4, "input": 28.69, "tied_output": 28.69}
WHOLE = recorded("ollama-0.33-whole")


def planned(mebibytes=SMOL, hardware=STRIX, **changes):
    sizes = {f"{part}_bytes": int(size * MIB) for part, size in mebibytes.items()}
    weights = Weights(parameters=135_000_000, **sizes)
    [variant] = description_of(quants=("Q8_0",)).variants
    variant = variant.replace(**{"weights": weights, "approximate": False} | changes)
    request = PlanRequest(models=(ModelRequest(name="smol", context=2048),), parallel=1)
    return plan(request, [Description(name="smol", variants=(variant,))], hardware).models[0]


def verdict(log, model=None, hardware=STRIX, size_vram=GIB):
    running = Running(size=GIB, size_vram=size_vram)
    model = model or planned(hardware=hardware)
    return "".join(
        placement_problems(hardware, model, RunnerEvidence(running=running, log=filtered(log)))
    )


def loaded(*lines, **buffers):
    sizes = [f"load_tensors: {name} model buffer size = {mib} MiB" for name, mib in buffers.items()]
    return "\n".join([STARTING, *lines, "load_tensors: offloaded 31/31 layers to GPU", *sizes])


def using(device, name, free_mib=20000):
    return f"llama_model_load: using device {device} ({name}) (0000:01:00.0) - {free_mib} MiB free"


def test_weights_kept_in_ram_fail_though_every_layer_counts_as_offloaded():
    found = verdict(recorded("ollama-0.33-overridden"))

    assert "only 56 MiB of its weights on the GPU, where the plan has 136 MiB" in found
    assert "LLAMA_ARG_OVERRIDE_TENSOR" in found
    assert verdict(WHOLE) == ""


LARGE = {"total": 20000, "input": 500}
PER_LAYER = {"total": 7000, "input": 3500, "tied_output": 700, "projector": 900}


@pytest.mark.parametrize(
    ("weights", "buffers", "passes"),
    [
        (SMOL, {"CPU_Mapped": 136.4, "Vulkan0": 136.4}, True),
        (SMOL, {"CPU_Mapped": 136.4, "Vulkan0": 55.65}, False),
        (PER_LAYER, {"Vulkan_Host": 3500, "Vulkan0": 3300}, True),
        (PER_LAYER, {"CPU_Mapped": 7000, "Vulkan0": 3300}, True),
        (PER_LAYER, {"Vulkan_Host": 700, "Vulkan0": 6100}, True),  # as older builds place them
        (PER_LAYER, {"CPU_Mapped": 7000, "Vulkan0": 2000}, False),
        (LARGE, {"CPU_Mapped": 500, "Vulkan0": 17000}, True),  # some tensors are never loaded
        (LARGE, {"CPU_Mapped": 20000, "Vulkan0": 18800}, True),
        (LARGE, {"Vulkan_Host": 500, "Vulkan0": 9500, "Vulkan1": 10000}, True),
        (LARGE, {"Vulkan_Host": 1000, "Vulkan0": 19000}, False),
        (LARGE, {"CPU_Mapped": 500, "CPU_REPACK": 9000, "Vulkan0": 10500}, False),
    ],
)
def test_only_lookup_tables_may_stay_in_ram(weights, buffers, passes):
    found = verdict(loaded(**buffers), planned(weights))

    assert found == "" if passes else "of its weights on the GPU" in found


def test_a_draft_model_does_not_make_up_for_missing_weights():
    draft = "load_tensors: offloaded 5/5 layers to GPU\nx: Vulkan0 model buffer size = 90 MiB"

    assert "only 56 MiB" in verdict(f"{recorded('ollama-0.33-overridden')}\n{draft}")


def test_tables_that_were_only_estimated_are_given_their_largest_size():
    keys = keys_of("gemma3n", embedding_length_per_layer_input=256)
    guessed = planned(LARGE, approximate=True)
    with_tables = planned(LARGE, approximate=True, metadata=keys)

    assert verdict(loaded(Vulkan_Host=1000, Vulkan0=19000), guessed) == ""
    assert verdict(loaded(Vulkan_Host=9000, Vulkan0=11000), with_tables) == ""
    assert "of its weights" in verdict(loaded(Vulkan_Host=9000, Vulkan0=11000), guessed)


def test_a_projector_on_the_cpu_fails():
    flagged = WHOLE.replace(" -np ", " --mmproj /blob --no-mmproj-offload -np ")

    assert "vision projector on the CPU" in verdict(flagged)
    assert "vision projector on the CPU" in verdict(f"{WHOLE}clip_ctx: CLIP using CPU backend")
    assert verdict(f"{WHOLE}clip_ctx: CLIP using Vulkan0 backend") == ""


def commit(uuid):
    return f'msg=load request="{{Operation:commit GPULayers:31[ID:{uuid} Layers:31(0..30)]}}"'


@pytest.mark.parametrize(
    ("hardware", "line", "other"),
    [
        (STRIX, using("Vulkan0", "AMD Radeon Graphics (RADV GFX1151)"), None),
        (STRIX, using("Vulkan0", "NVIDIA GeForce RTX 3090"), "NVIDIA GeForce RTX 3090"),
        (STRIX, using("Vulkan0", "AMD Radeon RX 7900 XTX (RADV NAVI31)"), "AMD Radeon RX 7900"),
        (STRIX, using("Vulkan1", "NVIDIA GeForce RTX 3090"), None),  # seen, and given nothing
        (STRIX, "ggml_vulkan: 0 = NVIDIA L4 (NVIDIA) | uma: 0 | fp16: 1", "NVIDIA L4"),
        (RADEON, using("Vulkan0", "AMD Radeon RX 7900 XTX (RADV NAVI31)"), None),
        (RADEON, "ggml_vulkan: 0 = AMD Radeon 780M (RADV PHOENIX) | uma: 1", "AMD Radeon 780M"),
        (TWIN, using("Vulkan0", "AMD Radeon Graphics"), "the GPU at 0000:01:00.0"),
        (L4, using("CUDA0", "NVIDIA L4"), None),
        (L4, using("CUDA0", "NVIDIA L40S"), "NVIDIA L40S"),
        (L4, "  Device 0: Tesla T4, compute capability 7.5, VMM: yes", "Tesla T4"),
        (L4, commit("GPU-1a"), None),
        (L4, commit("GPU-2b"), "GPU-2b"),
    ],
)
def test_a_load_on_another_card_fails(hardware, line, other):
    device = "CUDA0" if hardware is L4 else "Vulkan0"

    found = verdict(loaded(line, **{device: 136.4}), hardware=hardware)

    assert found.startswith(f"is on {other}") if other else found == ""


ON_CPU = recorded("llama-runner-cpu")
NO_DEVICE = "ggml_cuda_init: failed to initialize CUDA: no CUDA-capable device is detected"


def scheduler_saw(free):
    return said("gpu memory", f'id=GPU-1a library=CUDA available="0 B" free="{free}" minimum="0 B"')


@pytest.mark.parametrize(
    ("hardware", "log", "size_vram"),
    [
        (STRIX, recorded("ollama-0.33-llvmpipe"), GIB),
        (STRIX, recorded("ollama-0.33-lost"), MIB),
        (STRIX, f"ggml_vulkan: No devices found.\n{ON_CPU}", GIB),
        (STRIX, recorded("ollama-0.33-lost").replace("llvmpipe", "Radeon"), MIB),  # 0 MiB free
        (L4, f"{scheduler_saw('90.0 MiB')}\n{NO_DEVICE}\n{ON_CPU}", GIB),
        (L4, f"{scheduler_saw('21.5 GiB')}\n{ON_CPU}", 0),
        (L4, ON_CPU, GIB),
        (L4, "", 0),
    ],
)
def test_a_lost_gpu_is_named_and_memory_is_not_blamed(hardware, log, size_vram):
    found = verdict(log, hardware=hardware, size_vram=size_vram)

    assert LOST_GPU in found
    assert "Stop other programs" not in found


@pytest.mark.parametrize(
    "sign",
    [scheduler_saw("90.0 MiB"), "ggml_cuda_init: failed to initialize CUDA: out of memory"],
)
def test_a_full_gpu_is_not_taken_for_a_lost_one(sign):
    found = verdict(f"{sign}\n{ON_CPU}", hardware=L4, size_vram=0)

    assert found.startswith("fell back to the CPU. Stop other programs")


@pytest.mark.parametrize(
    ("calibrated", "speed", "last", "expected"),
    [
        (False, 0.3, None, "0.3 tokens/s, far below the predicted 400.0 to 600.0."),
        (True, 150, None, "far below the predicted"),
        (False, 150, None, None),
        (True, 300, 380, None),
        (True, 300, 700, "far below the 700.0 of this host's last pass."),
        (True, 30, 500, "600.0 and the 500.0"),
        (True, 0, 500, None),
    ],
)
def test_a_speed_far_below_the_range_or_the_last_pass_warns(calibrated, speed, last, expected):
    rate = Rate(low=400, expected=545, high=600)
    model = planned().replace(tokens_per_second=rate, speed_calibrated=calibrated)

    warning = speed_warning(model, speed, last)

    assert expected in warning if expected else warning is None


def test_without_a_prediction_only_the_last_pass_counts():
    model = planned().replace(tokens_per_second=None)

    assert speed_warning(model, 0.3, None) is None
    assert "last pass" in speed_warning(model, 0.3, 20)
