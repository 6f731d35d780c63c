"""A planned model as the host needs it: what to pull, how to name it, and what to ask it."""

import re

from ollama_deploy.deploy.load_timeout import LoadTimeout
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Description
from ollama_deploy.models.names import parse_name, stored_name
from ollama_deploy.sizing.plan import PlannedModel

# ROCm's fault on gfx1151 shows only once a prompt passes about 4,000 tokens.
LONG_PROMPT_TOKENS = 5000
SHORTEST_LONG_PROMPT_TOKENS = 1500
TOKENS_PER_LINE = 16  # on the high side, so that the prompt is never truncated
THINKING_TOKENS = 1024  # some models think whatever they are told
SLOWEST_TOKENS_PER_SECOND = 2
# Below these sizes a healthy model may miss the answer, so a miss is reported and not failed.
KNOWS_CAPITALS_PARAMETERS = 100e6
FINDS_CODES_PARAMETERS = 3e9
LONG_PROMPT = "long prompt"


class Question(Frozen):
    label: str
    prompt: str
    answer: str
    decisive: bool  # whether a wrong answer fails verification
    max_tokens: int
    seconds: int

    def is_answered_in(self, text: str) -> bool:
        return re.search(rf"\b{self.answer}\b", text, re.IGNORECASE) is not None

    def is_failed_by(self, text: str) -> bool:
        """A small model may be wrong, or silent after a long prompt, but it still writes words."""
        if self.decisive:
            return not self.is_answered_in(text)
        if not text:
            return self.label != LONG_PROMPT
        return not any(character.isalnum() for character in text)


def questions_for(context: int, parameters: int, *, on_gpu: bool) -> tuple[Question, ...]:
    max_tokens = min(THINKING_TOKENS, context // 2)

    def ask(label: str, prompt: str, tokens: int, answer: str, needed: float) -> Question:
        return Question(
            label=label,
            prompt=prompt,
            answer=answer,
            decisive=parameters >= needed,
            max_tokens=max_tokens,
            seconds=120 + (tokens + max_tokens) // SLOWEST_TOKENS_PER_SECOND,
        )

    capital = "What is the capital of France?"
    questions = [ask("known answer", capital, 0, "Paris", KNOWS_CAPITALS_PARAMETERS)]
    tokens = min(LONG_PROMPT_TOKENS * 5 // 4, context - max_tokens - 512)
    # The faults that this one finds are a GPU backend's, and a CPU would take minutes over it.
    if on_gpu and tokens >= SHORTEST_LONG_PROMPT_TOKENS:
        prompt = _haystack(tokens // TOKENS_PER_LINE, "The door code is marigold.")
        questions.append(ask(LONG_PROMPT, prompt, tokens, "marigold", FINDS_CODES_PARAMETERS))
    return tuple(questions)


def _haystack(lines: int, needle: str) -> str:
    goods = ("rope", "salt", "wool", "tea", "paper", "glass", "rice")
    log = [
        f"On day {day} the ship took on {goods[day % len(goods)]} and sailed."
        for day in range(lines)
    ]
    log.insert(lines // 4, needle)
    # The last line is for a base model, which continues a text and follows no instruction.
    ending = ["What is the door code? Reply with that one word.", "The door code is"]
    return "\n".join(["Read this log.", *log, *ending])


class ServedModel(Frozen):
    tag: str
    stored_tag: str
    insecure: bool
    blobs_url: str  # in its registry
    digest: str | None
    is_held: bool  # the store already has this tag at the planned digest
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
        is_held=store.tags.get(stored_name(planned.tag), "") == variant.manifest_digest,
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
        if name in (*store.irreplaceable_tags, *(other.stored_tag for other in models)):
            raise DeployError(
                f"'{model.serve_as}' is already the name of another model, which serving under it "
                f"would replace. Choose another `serve_as`, or run `ollama rm {model.serve_as}`."
            )
