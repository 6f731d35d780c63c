"""The entries of `ollama_models`. scripts/document-variables reads the text under each field."""

from collections.abc import Collection, Mapping
from typing import Annotated

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory import values
from ollama_deploy.inventory.fields import Flag, auto_or, each_by, parse_fields, read_by
from ollama_deploy.inventory.other_names import (
    PREFIX,
)
from ollama_deploy.inventory.own_models import parse_files, spell_out
from ollama_deploy.inventory.tailoring import (
    OWN_PARAMETERS,
    Parameters,
    parse_parameters,
    parse_prose,
    parse_template,
)
from ollama_deploy.models.names import default_serve_as, is_file, parse_name, stored_name
from ollama_deploy.models.quants import parse_quant
from ollama_deploy.models.request import Device, ModelRequest, Offload
from ollama_deploy.sizing.request import (
    MAX_MODELS,
    parse_device,
    parse_draft,
    parse_offload,
)
from ollama_deploy.units import parse_tokens


def _registry_name(value: object) -> str:
    if is_file(text := values.parse_text(value)):
        raise BadInputError(
            f"'{text}' is a file, where a model's name is needed, such as hf.co/USER/REPO:Q4_K_M. "
            "A GGUF on this machine goes in the option `file`."
        )
    parse_name(text)
    return text


def _served_name(value: object) -> str:
    parsed = parse_name(text := _registry_name(value))
    return str(parsed) if ":" in text.rpartition("/")[2] else parsed.repository


class ModelSettings(Frozen):
    # Group: Options of a model
    name: Annotated[str, read_by(_registry_name)]
    """The model in its registry, such as `qwen3:8b` or `hf.co/USER/REPO:Q6_K`. Required,
    unless `file` or `stored` gives a name."""
    quant: Annotated[tuple[str, ...], each_by(lambda value: parse_quant(str(value)))] = ()
    """A quant such as `q8_0`, or a list to choose from. Empty or `auto` is any."""
    sources: Annotated[tuple[str, ...], each_by(_registry_name)] = ()
    """Other tags of the same model that the plan may choose, such as `hf.co/USER/REPO:Q6_K`."""
    file: Annotated[str | tuple[str, ...] | None, read_by(parse_files)] = None
    """A GGUF on the controller to serve, or a list of the weights and their projector."""
    stored: Annotated[str | None, read_by(_registry_name)] = None
    """`true` serves the model that the host already has under `name`, such as one from `ollama
    create`. A name serves that model."""
    context: Annotated[int | None, auto_or(parse_tokens)] = None
    """Tokens of context for each request, such as `64K`."""
    min_context: Annotated[int | None, auto_or(parse_tokens)] = None
    """The smallest context that the plan may choose. `auto` is 4096."""
    serve_as: Annotated[str | None, read_by(_served_name)] = None
    """The name that clients ask for. Unset is the model's name plus `-fit`."""
    resident: Flag = False
    """Size the model to stay in memory together with the other resident models."""
    preload: Flag = False
    """Keep the model loaded, even after a reboot or a crash. This makes it resident."""
    device: Annotated[Device, read_by(parse_device)] = "auto"
    """`gpu` or `cpu`. `auto` is the GPU, but for an embedder that would cost another model
    context there."""
    offload: Annotated[Offload, read_by(parse_offload)] = "auto"
    """What may stay in RAM if the model does not fit the GPU. `auto` is the experts of a mixture
    of experts, `layers` is whole layers too (much slower), and `none` is nothing."""
    draft: Annotated[int | None, auto_or(parse_draft)] = None
    """How many tokens the model's own multi-token head drafts at a time, or `off`. `auto` drafts
    where the model has such a head, and prefers a tag that has one."""
    system: Annotated[str | None, read_by(parse_prose)] = None
    """The system prompt of the served name, for requests that bring none. At most 256 KiB."""
    parameters: Annotated[Parameters, read_by(parse_parameters)] = {}
    """Ollama's parameters for the served name, such as `temperature` or `stop`. Those that change
    its memory are the plan's, and are refused."""
    template: Annotated[str | None, read_by(parse_template)] = None
    """A Go template in place of the model's own, best marked `!unsafe`. At most 256 KiB."""

    def request(self) -> ModelRequest:
        fields = self.model_dump(include=set(ModelRequest.model_fields))
        return ModelRequest(**fields | {"resident": self.resident or self.preload})


def parse_model(entry: object, variables: Collection[str]) -> ModelSettings:
    """`variables` names the settings for all models, which people put under one."""
    if entry in values.UNSET:
        raise BadInputError("An entry is empty. Write a model's name after its `-`, or remove it.")
    if not isinstance(entry, Mapping):
        return parse_fields(ModelSettings, spell_out({"name": entry}))
    entry = spell_out(entry)
    if not entry.get("name"):
        raise BadInputError(
            f"The entry {values.quoted(entry)} has no name. Write `- name: MODEL:TAG`, with no "
            "space after the colon inside the name, and indent its options under it."
        )
    options, name = ModelSettings.model_fields, values.quoted(entry["name"])[1:-1]
    if (unknown := next((str(key) for key in entry if key not in options), None)) is not None:
        hint = f"{did_you_mean(unknown, options)} The options are {', '.join(options)}."
        if unknown in OWN_PARAMETERS:
            hint = " Put it under `parameters`."
        if PREFIX + unknown in variables:
            hint = f" Set {PREFIX}{unknown}, which applies to every model."
        raise BadInputError(
            f"{values.quoted(unknown)}, under {name}, is not a model's option.{hint}"
        )
    return parse_fields(ModelSettings, entry, f"{name}: ")


def require_models(models: tuple[ModelSettings, ...]) -> None:
    if not models:
        raise BadInputError(
            "ollama_models is empty, or not set for this host. List at least one model, such as "
            "qwen3:8b, in the role's `vars` or in the group_vars of a group that the host is in."
        )
    if len(models) > MAX_MODELS:
        raise BadInputError(f"ollama_models has {len(models)} models. List at most {MAX_MODELS}.")
    tags = ((model.stored or model.name, *model.sources) for model in models if not model.file)
    taken = {stored_name(name) for names in tags for name in names}
    for model in models:
        served = model.serve_as or default_serve_as(model.name)
        if stored_name(served) in taken:
            raise BadInputError(
                f"ollama_models uses the name '{served}' twice. "
                "List each model once, and give it a `serve_as` that differs from every other "
                "`name`, `sources` and `serve_as` in the list, and from its own `name`."
            )
        taken.add(stored_name(served))
