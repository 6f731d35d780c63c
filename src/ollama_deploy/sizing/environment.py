"""The server variables that carry a plan."""

from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.sizing.plan import Plan

PLANNED_VARIABLES = (
    "OLLAMA_CONTEXT_LENGTH",
    "OLLAMA_NUM_PARALLEL",
    "OLLAMA_KV_CACHE_TYPE",
    "OLLAMA_FLASH_ATTENTION",
    "OLLAMA_MAX_LOADED_MODELS",
    "OLLAMA_SCHED_SPREAD",
    "OLLAMA_LLM_LIBRARY",
    "OLLAMA_VULKAN",
    "OLLAMA_IGPU_ENABLE",
    "LLAMA_ARG_CACHE_RAM",
    "LLAMA_ARG_CTX_CHECKPOINTS",
)

_BACKEND_VARIABLES: dict[Backend, dict[str, str]] = {
    # Before 0.30 Vulkan is off by default; from 0.30 an integrated GPU is dropped by default.
    "vulkan": {"OLLAMA_LLM_LIBRARY": "vulkan", "OLLAMA_VULKAN": "1", "OLLAMA_IGPU_ENABLE": "1"},
    # The name of ROCm's library directory changes between releases, so only a host can give it.
    "rocm": {"OLLAMA_VULKAN": "0"},
    "cpu": {"OLLAMA_LLM_LIBRARY": "cpu"},
}


def server_environment(plan: Plan, backend: Backend) -> dict[str, str]:
    environment = {
        "OLLAMA_CONTEXT_LENGTH": str(plan.default_context),
        "OLLAMA_NUM_PARALLEL": str(plan.parallel),
        "OLLAMA_KV_CACHE_TYPE": plan.kv_cache_type,
        "OLLAMA_FLASH_ATTENTION": "1",
        "OLLAMA_MAX_LOADED_MODELS": str(sum(model.resident for model in plan.models) or 1),
        "OLLAMA_SCHED_SPREAD": str(int(plan.spread)),
    } | _BACKEND_VARIABLES.get(backend, {})
    if plan.host_caches:
        environment["LLAMA_ARG_CACHE_RAM"] = str(plan.host_caches.prompt_cache_mib)
        environment["LLAMA_ARG_CTX_CHECKPOINTS"] = str(plan.host_caches.checkpoints)
    return environment
