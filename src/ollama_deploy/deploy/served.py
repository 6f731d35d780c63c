"""A planned model, as the modules on the host need it."""

from ollama_deploy.deploy.load_timeout import LoadTimeout
from ollama_deploy.deploy.questions import Question, questions_for
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Description
from ollama_deploy.models.names import parse_name, stored_name
from ollama_deploy.sizing.plan import PlannedModel


class ServedModel(Frozen):
    tag: str
    stored_tag: str
    insecure: bool
    blobs_url: str  # in its registry
    digest: str | None
    is_held: bool  # the plan is for the version that the host was seen to hold
    moved: bool  # the registry no longer has the version that is stored
    blobs: dict[str, int]
    serve_as: str
    stored_serve_as: str
    parameters: dict[str, int]
    embedding: bool
    resident: bool
    preload: bool
    load_seconds: int  # how long to wait for a load
    questions: tuple[Question, ...]


def serve(
    planned: PlannedModel,
    found: Description,
    store: ChosenStore,
    timeout: LoadTimeout,
    *,
    preload: bool,
    on_gpu: bool,
) -> ServedModel:
    variant = next(variant for variant in found.variants if variant.tag == planned.tag)
    questions = questions_for(planned.context, variant.weights.parameters, on_gpu=on_gpu)
    name, scheme = parse_name(planned.tag), "http" if variant.insecure else "https"
    return ServedModel(
        tag=planned.tag,
        stored_tag=stored_name(planned.tag),
        insecure=variant.insecure,
        blobs_url=f"{scheme}://{name.host}/v2/{name.namespace}/{name.model}/blobs",
        digest=variant.manifest_digest,
        is_held=store.facts.tags.get(stored_name(planned.tag), "") == variant.manifest_digest,
        moved=stored_name(planned.tag) in found.moved,
        blobs={blob.digest: blob.size_bytes for blob in variant.blobs},
        serve_as=planned.serve_as,
        stored_serve_as=stored_name(planned.serve_as),
        parameters={"num_ctx": planned.context, "num_batch": planned.batch},
        embedding=planned.embedding,
        resident=planned.resident,
        preload=preload,
        load_seconds=timeout.wait_seconds(planned),
        questions=() if planned.embedding else questions,
    )


def require_free_names(models: tuple[ServedModel, ...], store: ChosenStore) -> None:
    """Creating a name replaces whatever had it."""
    for model in models:
        name = model.stored_serve_as
        if name in (*store.facts.irreplaceable_tags, *(other.stored_tag for other in models)):
            raise DeployError(
                f"'{model.serve_as}' is already the name of another model, which serving under it "
                f"would replace. Choose another `serve_as`, or run `ollama rm {model.serve_as}`."
            )
