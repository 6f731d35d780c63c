"""The values that are worth a trial, and are not pinned. The planner says whether one fits."""

import re

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.platforms import gpu_packages
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.loads import BATCHES, SizedModel
from ollama_deploy.sizing.request import MAX_DRAFT_TOKENS
from ollama_deploy.tuning.plans import Replanner, sharing_runner
from ollama_deploy.tuning.result import Knob, Value

_LOAD_MODE = re.compile("LLAMA_ARG_(LOAD_MODE|(NO_)?MMAP|(NO_)?DIO|MLOCK)")


def candidates(replanner: Replanner, held: Deployment, knob: Knob, model: int) -> list[Value]:
    """The likeliest first, since the time may run out."""
    planned, settings = held.plan.models[model], replanner.settings
    on_gpu = planned.device == "gpu"
    names = sharing_runner(held, model)
    # An embedder's batch must hold a whole input, and it generates nothing.
    if planned.embedding or model != names[0]:
        return []
    if knob == "backend":
        is_open = on_gpu and settings.backend == "auto" and not settings.docker_image
        offered = gpu_packages()[held.platform.kind].BACKENDS if is_open else ()
        return [backend for backend in offered if backend != held.platform.hardware.backend]
    if knob == "draft":
        tokens = planned.draft_tokens
        is_open = bool(tokens) and all(settings.models[name].draft is None for name in names)
        near = (tokens + 1, tokens - 1, tokens + 2) if is_open else ()
        return [other for other in near if 1 <= other <= MAX_DRAFT_TOKENS]
    if knob == "batch":
        # The plan has the largest batch that fits and is safe. A larger one also wins on a short
        # prompt where it loses on a long one (data/batches.toml), which a smaller one does not.
        engine = Engine(ollama_version=held.plan.ollama_version)
        least = SizedModel(replanner.variant(held, model), engine).whole_image_tokens()
        return [batch for batch in reversed(BATCHES) if least <= batch < planned.batch]
    is_pinned = any(map(_LOAD_MODE.fullmatch, (*settings.environment, *replanner.survey.hand_set)))
    # On a CPU, Ollama reads the file anyway.
    return [False] if on_gpu and not is_pinned else []
