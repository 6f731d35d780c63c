"""What the user asks of the planner. None, or an empty tuple, leaves a choice to the planner."""

from collections.abc import Collection, Mapping
from typing import Literal, TypeVar, get_args

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION

MAX_MODELS = 64  # in one request
DEFAULT_MIN_SPEED = 15.0  # tokens a second: about as fast as people read

CacheType = Literal["f16", "q8_0", "q4_0"]
Priority = Literal["balanced", "quality", "context", "concurrency", "speed"]

_Word = TypeVar("_Word", bound=str)


class PlanRequest(Frozen):
    models: tuple[ModelRequest, ...]
    parallel: int | None = None
    kv_cache_type: CacheType | None = None
    priority: Priority = "balanced"
    min_speed: float = DEFAULT_MIN_SPEED  # a better quant is not taken if it would be slower
    ollama_version: str = DEFAULT_OLLAMA_VERSION
    spread: bool = False  # OLLAMA_SCHED_SPREAD
    depth: int = 0  # tokens already in the context, for the speed that is reported

    def model_post_init(self, context: object) -> None:
        # Checked here, so that no registry is asked about a list that would then be refused.
        if len(self.models) > MAX_MODELS:
            raise BadInputError(
                f"{len(self.models)} models are named, and one plan holds at most {MAX_MODELS}. "
                "Name fewer, or divide them among several machines."
            )


class ModelChoice(Frozen):
    name: str
    tag: str
    context: int
    batch: int


class Choices(Frozen):
    """The decisions in a plan. Hosts store these, so the fields are a file format."""

    parallel: int
    kv_cache_type: CacheType
    models: tuple[ModelChoice, ...]
    # These follow from spare memory, so they are recorded lest they drift along with it.
    spread: bool = False
    max_loaded: int | None = None
    default_context: int | None = None
    prompt_cache_mib: int | None = None
    checkpoints: int | None = None


class Situation(Frozen):
    """What a host already has. The default is a bare machine with room on its disk."""

    stored_blobs: frozenset[str] = frozenset()
    stored_tags: frozenset[str] = frozenset()  # each spelled as its Variant.tag
    disk_free_bytes: int | None = None  # with the safety margin already taken off
    deployed: Choices | None = None  # kept for as long as they fit


def parse_cache_type(text: object) -> CacheType:
    """
    >>> parse_cache_type("Q8_0"), parse_cache_type("fp16")
    ('q8_0', 'f16')
    """
    known: tuple[CacheType, ...] = get_args(CacheType)
    return parse_word(text, known, "a cache type", {"fp16": "f16"})


def parse_priority(text: object) -> Priority:
    known: tuple[Priority, ...] = get_args(Priority)
    return parse_word(text, known, "a priority")


def parse_word(
    text: object, known: Collection[_Word], kind: str, aliases: Mapping[str, str] | None = None
) -> _Word:
    """The known word that the text spells, in any case."""
    spelling = str(text).strip().lower()
    for word in known:
        if word == (aliases or {}).get(spelling, spelling):
            return word
    raise BadInputError(
        f"{text!r} is not {kind}. Choose from {', '.join(known)}.{did_you_mean(spelling, known)}"
    )
