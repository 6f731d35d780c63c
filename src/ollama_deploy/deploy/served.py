"""A planned model as the host needs it: what to pull, how to name it, and what to ask it."""

from typing import Any

from ollama_deploy.deploy.load_timeout import LoadTimeout
from ollama_deploy.deploy.questions import TOOL_REQUEST, Question, questions_for, slot_questions_for
from ollama_deploy.deploy.record import digest
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.deploy.tailoring import overrides, own_settings, plain_request
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.model_settings import ModelSettings
from ollama_deploy.models.description import Description, LocalModel
from ollama_deploy.models.names import parse_name, stored_name
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.units import GIB

SHARE_WITHOUT_EVICTING = 0.8  # of the memory; beyond it Ollama unloads another model first


class ServedModel(Frozen):
    tag: str
    stored_tag: str
    insecure: bool
    blobs_url: str  # in its registry
    digest: str | None
    is_held: bool  # the store already has this tag at the planned digest
    moved: bool  # the registry no longer has the version that is stored
    blobs: dict[str, int]
    local: LocalModel | None = None  # if it is not pulled
    serve_as: str
    stored_serve_as: str
    parameters: dict[str, int | bool | None]  # the plan's, and the overrides of the tag's
    own: dict[str, Any]  # any `system`, `template`, `parameters`, `family` and `overrides`
    plain: dict[str, Any]  # the `system` and `options` with which our own requests override those
    embedding: bool
    resident: bool
    preload: bool
    load_seconds: int  # how long to wait for a load
    load_key: str  # differs for a load that might not hang the GPU where this one did
    on_gpu: bool
    spare_bytes: int  # what models outside the plan may hold while it is loaded beside them
    questions: tuple[Question, ...]
    slot_questions: tuple[Question, ...]
    tool_request: dict[str, Any] = TOOL_REQUEST


def serve(
    planned: PlannedModel,
    found: Description,
    store: ChosenStore,
    timeout: LoadTimeout,
    plan: Plan,
    hardware: Hardware,
    wanted: ModelSettings,
    label: str | None,
) -> ServedModel:
    variant = next(variant for variant in found.variants if variant.tag == planned.tag)
    on_gpu, parameters = planned.device == "gpu", variant.weights.parameters
    questions = questions_for(planned.context, parameters, on_gpu=on_gpu)
    together = slot_questions_for(planned.parallel, planned.context, parameters)
    name, scheme = parse_name(planned.tag), "http" if variant.insecure else "https"
    engine = Engine(ollama_version=plan.ollama_version)
    undoing = overrides(wanted, planned, variant, engine)
    own = own_settings(wanted, variant, engine)
    own |= {key: value for key, value in (("family", label), ("overrides", undoing)) if value}
    return ServedModel(
        tag=planned.tag,
        stored_tag=stored_name(planned.tag),
        insecure=variant.insecure,
        blobs_url=f"{scheme}://{name.host}/v2/{name.namespace}/{name.model}/blobs",
        digest=variant.manifest_digest,
        is_held=store.tags.get(stored_name(planned.tag), "") == variant.manifest_digest,
        moved=stored_name(planned.tag) in found.moved,
        blobs={blob.digest: blob.size_bytes for blob in variant.blobs},
        local=found.local,
        serve_as=planned.serve_as,
        stored_serve_as=stored_name(planned.serve_as),
        parameters=planned.parameters | undoing,
        own=own,
        plain=plain_request(wanted),
        embedding=planned.embedding,
        resident=planned.resident,
        preload=wanted.preload,
        load_seconds=timeout.wait_seconds(planned),
        load_key=_load_key(planned, plan, hardware),
        on_gpu=on_gpu,
        spare_bytes=_spare_bytes(planned, plan, hardware),
        questions=() if planned.embedding else questions,
        slot_questions=() if planned.embedding else together,
    )


def _load_key(planned: PlannedModel, plan: Plan, hardware: Hardware) -> str:
    """Hosts remember a hang by this, so a choice that is left at its default is not in it."""
    setting = planned.model_dump(include={"tag", "context", "batch", "parallel", "kv_cache_type"})
    setting |= planned.choice().model_dump(exclude={"name"}, exclude_defaults=True)
    return digest(setting, hardware.backend, plan.ollama_version)[:16]


def _spare_bytes(planned: PlannedModel, plan: Plan, hardware: Hardware) -> int:
    """Of all the memory and in whole GiB, so that the figure is the same at the next run."""
    on_gpu = planned.device == "gpu"
    memory = sum(gpu.total_bytes for gpu in hardware.gpus) if on_gpu else hardware.ram_bytes

    def shares_memory(other: PlannedModel) -> bool:
        return other.device == planned.device or hardware.unified or other.offload != "none"

    # Names for one load share its runner.
    beside = {m.choice(): m for m in plan.models if m.resident or m is planned}
    taken = sum(model.total_bytes for model in beside.values() if shares_memory(model))
    return max(int(memory * SHARE_WITHOUT_EVICTING - taken) // GIB * GIB, 0)


def require_free_names(models: tuple[ServedModel, ...], store: ChosenStore) -> None:
    """Creating a name replaces whatever had it."""
    for model in models:
        name = model.stored_serve_as
        if name in (*store.irreplaceable_tags, *(other.stored_tag for other in models)):
            raise DeployError(
                f"'{model.serve_as}' is already the name of another model, which serving under it "
                f"would replace. Choose another `serve_as`, or run `ollama rm {model.serve_as}`."
            )
