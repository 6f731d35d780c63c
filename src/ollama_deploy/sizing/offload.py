"""What llama.cpp leaves in RAM of a load that is too large for the GPUs.

Ollama leaves placement to llama.cpp's own fitting (`common/fit.cpp`), and so does a plan. That
fills the cards with everything but the experts, and then with the experts of one layer after
another. Only if there is no room for the first step do whole layers go to the CPU.
"""

from typing import Literal, NamedTuple

from ollama_deploy.models.request import Offload
from ollama_deploy.sizing.buffers import offload_compute_bytes
from ollama_deploy.sizing.engines import LLAMA_SERVER
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import ModelLoad, SizedModel

OffloadKind = Literal["none", "experts", "layers"]


class Spill(NamedTuple):
    """The figures are the most that a healthy load leaves in RAM."""

    kind: OffloadKind = "none"
    layers: int = 0  # those in RAM, or those whose experts are
    size_bytes: int = 0
    working_bytes: int = 0  # more on each GPU, which borrows those weights to read a prompt


NO_SPILL = Spill()


def allowed_offload(model: SizedModel, asked: Offload, hardware: Hardware) -> OffloadKind:
    """An integrated GPU gains no room by it. Before 0.30, Ollama places layers itself."""
    has_two_budgets = hardware.gpus and not (hardware.integrated or hardware.ram_assumed)
    if asked == "none" or not has_two_budgets or model.runner is not LLAMA_SERVER:
        return "none"
    if asked == "layers":
        return "layers"
    return "experts" if model.variant.weights.expert_bytes else "none"


def spill(
    load: ModelLoad, allowed: OffloadKind, missing_bytes: int, divisible_bytes: int, cards: int
) -> Spill:
    """Enough to make up what the cards lack, or else all that is allowed to move.

    Layers differ in size, so one more is counted than the average would need. The first layer on
    the GPUs keeps its experts, even if that costs other layers their place.
    """
    weights, layers = load.model.variant.weights, load.model.geometry.keys.layers
    most = max(weights.expert_layers - 1, 0)
    movable_bytes = weights.expert_bytes * most // (most + 1)
    if allowed != "none" and movable_bytes:
        working_bytes = offload_compute_bytes(load.cache, weights, whole_layers=False)
        needed_bytes = missing_bytes + cards * working_bytes
        if allowed == "experts" or needed_bytes <= movable_bytes:
            count = min(-(-needed_bytes * most // movable_bytes) + 1, most)
            return Spill("experts", count, movable_bytes * count // most, working_bytes)
    if allowed != "layers":
        return NO_SPILL
    working_bytes = offload_compute_bytes(load.cache, weights, whole_layers=True)
    needed_bytes = missing_bytes + cards * working_bytes - movable_bytes
    # A layer takes its cache with it. The output layer is the last to go, and counts as one.
    layer_bytes = max((divisible_bytes - weights.expert_bytes) // (layers + 1), 1)
    count = min(-(-needed_bytes // layer_bytes) + 1, layers - 1)
    return Spill("layers", count, movable_bytes + count * layer_bytes, working_bytes)
