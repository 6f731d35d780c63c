"""What the user lays over a served name, and what our own questions set aside again."""

from collections.abc import Iterator, Sequence
from typing import Any

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import ModelSettings
from ollama_deploy.models.description import Variant
from ollama_deploy.platforms import Planned
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.units import format_tokens

BYTES_PER_TOKEN = 4  # of English prose
PLAIN_SYSTEM = "You are a helpful assistant."  # An empty one would mean the name's own.
# Questions name their own temperature and length, which leaves these to change an answer.
_PLAIN_OPTIONS = {"stop": [], "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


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
        return {"system": PLAIN_SYSTEM, "options": _PLAIN_OPTIONS}
    options = {name: value for name, value in _PLAIN_OPTIONS.items() if name in wanted.parameters}
    return {"system": PLAIN_SYSTEM if wanted.system else "", "options": options}


def tailoring_notes(wanted: Sequence[ModelSettings], planned: Planned) -> Iterator[str]:
    by_file: dict[str, list[tuple[ModelSettings, PlannedModel]]] = {}
    for wish, model in zip(wanted, planned.plan.models, strict=True):
        by_file.setdefault(planned.variants[model.tag].weights_id, []).append((wish, model))
        tokens = len((wish.system or "").encode()) // BYTES_PER_TOKEN
        if tokens > model.context // 2:
            yield (
                f"The system prompt of {model.serve_as} takes about {tokens:,} of its "
                f"{format_tokens(model.context)} tokens of context, and Ollama cuts a request that "
                "does not fit. Raise its `min_context`, or shorten the prompt."
            )
    has_jinja = Engine(ollama_version=planned.version).uses_llama_server
    for sharing in by_file.values():
        names = " and ".join(model.serve_as for _, model in sharing)
        if len({wish.parameters.get("num_thread") for wish, _ in sharing}) > 1:
            yield f"{names} share a file, which Ollama reloads at each change of num_thread."
        if has_jinja and len({bool(wish.template) for wish, _ in sharing}) > 1:
            yield (
                f"{names} share a runner. One that a name with a `template` started formats as "
                "ChatML the chats of a name that relies on the GGUF's own. Give each a `template`."
            )
