"""The planner's answer."""

from typing import Literal

from ollama_deploy.frozen import Frozen
from ollama_deploy.sizing.estimate import Estimate
from ollama_deploy.sizing.offload import OffloadKind
from ollama_deploy.sizing.request import CacheType, Choices, ModelChoice
from ollama_deploy.sizing.speed import Speed


class Rejection(Frozen):
    candidate: str
    reason: str


class PlannedModel(Speed, Estimate):
    kv_cache_type: CacheType
    name: str
    serve_as: str
    resident: bool
    embedding: bool
    capabilities: tuple[str, ...] = ()
    device: Literal["gpu", "cpu"] = "gpu"
    offload: OffloadKind = "none"  # what a GPU leaves in RAM
    offloaded_layers: int = 0  # the most layers that are then in RAM, or have their experts there
    offloaded_bytes: int = 0  # the most weights that are then in RAM, the lookup tables aside
    ram_bytes: int = 0  # all that it needs of RAM; with the resident models
    parameters: dict[str, int | bool] = {}  # Ollama's, for the served name
    fits: bool
    usable_bytes: int
    required_bytes: int  # with margins; of the resident models too
    gpu_bytes: tuple[int, ...]  # the same, on each card
    gpu_weights_bytes: int  # the least of its weights that a healthy load has on the GPUs
    max_context: int  # the longest that would fit with the model alone

    def choice(self) -> ModelChoice:
        return ModelChoice(
            name=self.name,
            tag=self.tag,
            context=self.context,
            batch=self.batch,
            draft_num_predict=self.parameters.get("draft_num_predict"),
            on_cpu="num_gpu" in self.parameters,
            offloaded=self.offload != "none",
            use_mmap=False if "use_mmap" in self.parameters else None,
        )


class HostCaches(Frozen):
    """Bounds on what each runner keeps in RAM to avoid reading a prompt twice."""

    prompt_cache_mib: int
    checkpoints: int  # for each slot
    budget_bytes: int  # the most that all loaded runners then keep


class Plan(Frozen):
    """When nothing fits, the models and settings are the cheapest that the request allows."""

    fits: bool
    usable_bytes: int
    kv_cache_type: CacheType
    parallel: int
    spread: bool
    max_loaded: int | None  # models at one time; None, with no resident model, means one
    default_context: int  # for names other than the served ones
    host_caches: HostCaches | None  # None before Ollama 0.30, which has no such caches
    ollama_version: str
    environment: dict[str, str]
    models: tuple[PlannedModel, ...]
    rejected: tuple[Rejection, ...]
    notes: tuple[str, ...]
    refusal: str | None  # the shortfall, and the nearest setting that fits

    def choices(self) -> Choices:
        server = {name: value for name, value in self if name in Choices.model_fields}
        choices = Choices(**server | {"models": tuple(model.choice() for model in self.models)})
        if (caches := self.host_caches) is None:
            return choices
        return choices.replace(**caches.model_dump(exclude={"budget_bytes"}))
