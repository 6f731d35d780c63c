"""The server variables that carry a plan."""

from collections.abc import Callable
from itertools import chain

from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.sizing.plan import Plan

_SERVER_VARIABLES: dict[str, Callable[[Plan], object]] = {
    "OLLAMA_CONTEXT_LENGTH": lambda plan: plan.default_context,
    "OLLAMA_NUM_PARALLEL": lambda plan: plan.parallel,
    "OLLAMA_KV_CACHE_TYPE": lambda plan: plan.kv_cache_type,
    "OLLAMA_FLASH_ATTENTION": lambda plan: 1,
    "OLLAMA_MAX_LOADED_MODELS": lambda plan: plan.max_loaded or 1,
    "OLLAMA_SCHED_SPREAD": lambda plan: int(plan.spread),
}
_CACHES = {"LLAMA_ARG_CACHE_RAM": "prompt_cache_mib", "LLAMA_ARG_CTX_CHECKPOINTS": "checkpoints"}
_BACKEND_VARIABLES: dict[Backend, dict[str, str]] = {
    # Before 0.30 Vulkan is off by default; from 0.30 an integrated GPU is dropped by default.
    "vulkan": {"OLLAMA_LLM_LIBRARY": "vulkan", "OLLAMA_VULKAN": "1", "OLLAMA_IGPU_ENABLE": "1"},
    # The name of ROCm's library directory changes between releases, so only a host can give it.
    "rocm": {"OLLAMA_VULKAN": "0"},
    "cpu": {"OLLAMA_LLM_LIBRARY": "cpu"},
}
PLANNED_VARIABLES = tuple(chain(_SERVER_VARIABLES, _CACHES, *_BACKEND_VARIABLES.values()))


def server_environment(plan: Plan, backend: Backend) -> dict[str, str]:
    environment = {name: str(value_of(plan)) for name, value_of in _SERVER_VARIABLES.items()}
    environment |= _BACKEND_VARIABLES.get(backend, {})
    if caches := plan.host_caches:
        environment |= {name: str(getattr(caches, field)) for name, field in _CACHES.items()}
    return environment
