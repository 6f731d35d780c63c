"""What the user lays over a served name, and what our own questions set aside again."""

from collections.abc import Iterator, Sequence
from typing import Any

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.model_settings import ModelSettings
from ollama_deploy.models.description import Variant
from ollama_deploy.platforms import Planned
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.units import format_tokens

BYTES_PER_TOKEN = 4  # of English prose
PLAIN_SYSTEM = "You are a helpful assistant."  # An empty one would mean the name's own.
# Questions name their own temperature and length, which leaves these to change an answer.
_PLAIN_OPTIONS = {"stop": [], "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
PLAIN_FOR_ANY_NAME: dict[str, Any] = {"system": PLAIN_SYSTEM, "options": _PLAIN_OPTIONS}


def own_settings(wanted: ModelSettings, variant: Variant, engine: Engine) -> dict[str, Any]:
    """Only those that are set. Raises DeployError for one that Ollama would ignore."""
    own = wanted.model_dump(include={"system", "template", "parameters"}, exclude_defaults=True)
    of_replies = [*own.keys() - {"parameters"}, *wanted.parameters.keys() - {"num_thread"}]
    if variant.embedding and of_replies:
        raise DeployError(
            f"{variant.tag} is an embedding model, for which Ollama ignores "
            f"{', '.join(sorted(of_replies))}. Remove that from its entry in ollama_models."
        )
    if wanted.template and engine.has_renderer(variant):
        raise DeployError(
            f"Ollama formats the prompts of {variant.tag} with a renderer of its own, and would "
            "ignore a `template`. Remove that option; `system` and `parameters` still apply."
        )
    return own


def plain_request(wanted: ModelSettings) -> dict[str, Any]:
    """What a request of ours must carry, so that the user's wishes do not change its answer."""
    if wanted.stored:  # Its Modelfile may hold any of them.
        return PLAIN_FOR_ANY_NAME
    options = {name: value for name, value in _PLAIN_OPTIONS.items() if name in wanted.parameters}
    return {"system": PLAIN_SYSTEM if wanted.system else "", "options": options}


def overrides(
    wanted: ModelSettings, model: PlannedModel, variant: Variant, engine: Engine
) -> dict[str, int | None]:
    """What undoes the tag's own parameters, where the load would not be the planned one.

    A name inherits every parameter that it does not set. Ollama reads None as not set.
    """
    own, on_gpu = variant.parameters, model.device == "gpu"
    # From 0.30 any main_gpu holds the model to that card.
    is_held = engine.uses_llama_server and len(model.gpu_bytes) > 1 and "main_gpu" in own
    found: dict[str, int | None] = {}
    if on_gpu and own.get("num_gpu", -1) != -1:
        found["num_gpu"] = -1
    if on_gpu and (own.get("main_gpu") or is_held):
        found["main_gpu"] = None
    if "use_mmap" in own and (on_gpu or own["use_mmap"]):  # On the CPU it is off anyway.
        found["use_mmap"] = None
    # The planner sets this for a head, but knows nothing of a stored model's draft file.
    if wanted.stored and wanted.draft == 0 and own.get("draft_num_predict"):
        found["draft_num_predict"] = 0
    return {name: value for name, value in found.items() if name not in model.parameters}


def _unheeded(
    wanted: ModelSettings, model: PlannedModel, variant: Variant, engine: Engine
) -> list[str]:
    """The library's tags set a draft length as a matter of course, and the plan shows its own."""
    served = model.parameters | overrides(wanted, model, variant, engine)
    return [
        f"{name} {str(value).lower()}"
        for name in (
            "num_gpu",
            "main_gpu",
            "use_mmap",
            *["draft_num_predict"] * bool(wanted.stored),
        )
        if (value := variant.parameters.get(name)) is not None and served.get(name, value) != value
    ]


def tailoring_notes(wanted: Sequence[ModelSettings], planned: Planned) -> Iterator[str]:
    by_file: dict[str, list[tuple[ModelSettings, PlannedModel]]] = {}
    engine = Engine(ollama_version=planned.version)
    for wish, model in zip(wanted, planned.plan.models, strict=True):
        variant = planned.variants[model.tag]
        by_file.setdefault(variant.weights_id, []).append((wish, model))
        if unheeded := _unheeded(wish, model, variant, engine):
            yield (
                f"{model.tag} sets {', '.join(unheeded)}, but {model.serve_as} follows the plan. "
                "To change that, use `device`, `offload`, `draft`, ollama_gpus or ollama_tune."
            )
        tokens = len((wish.system or "").encode()) // BYTES_PER_TOKEN
        if tokens > model.context // 2:
            yield (
                f"The system prompt of {model.serve_as} takes about {tokens:,} of its "
                f"{format_tokens(model.context)} tokens of context, and Ollama cuts a request that "
                "does not fit. Raise its `min_context`, or shorten the prompt."
            )
    for sharing in by_file.values():
        names = " and ".join(model.serve_as for _, model in sharing)
        merged = ({**planned.variants[m.tag].parameters, **wish.parameters} for wish, m in sharing)
        if len({parameters.get("num_thread", 0) for parameters in merged}) > 1:
            yield f"{names} share a file, which Ollama reloads at each change of num_thread."
        if engine.uses_llama_server and len({bool(wish.template) for wish, _ in sharing}) > 1:
            yield (
                f"{names} share a runner. One that a name with a `template` started formats as "
                "ChatML the chats of a name that relies on the GGUF's own. Give each a `template`."
            )
