"""What the user asks of the planner. None, or an empty tuple, leaves a choice to the planner."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Literal, TypeVar, get_args

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.request import Device, ModelRequest, Offload
from ollama_deploy.quantities import parse_rate
from ollama_deploy.units import parse_count
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION

MAX_MODELS = 64  # in one request
DEFAULT_MIN_SPEED = 15.0  # tokens a second
MAX_DRAFT_TOKENS = 16

CacheType = Literal["f16", "q8_0", "q4_0"]
Priority = Literal["balanced", "quality", "context", "concurrency", "speed"]

_OFF = ("0", "false", "no", "none", "off")
_Word = TypeVar("_Word", bound=str)


class PlanRequest(Frozen):
    models: tuple[ModelRequest, ...]
    parallel: int | None = None
    force_parallel: bool = False  # lift Ollama's one-slot rule where that is known to work
    kv_cache_type: CacheType | None = None
    priority: Priority = "balanced"
    min_speed: float | None = None  # tokens a second; see speed_floor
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

    @property
    def speed_floor(self) -> float:
        """A better quant is not taken if it would be slower than this."""
        if self.min_speed is not None:
            return self.min_speed
        return 0 if self.priority == "quality" else DEFAULT_MIN_SPEED


class ModelChoice(Frozen):
    name: str
    tag: str
    context: int
    batch: int
    draft_num_predict: int | None = None  # None leaves it as the tag has it
    on_cpu: bool = False  # although the host has a GPU
    offloaded: bool = False  # the GPU may leave experts or layers in RAM
    use_mmap: bool | None = None  # None leaves it to Ollama; only tuning sets it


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


def parse_device(text: object) -> Device:
    known: tuple[Device, ...] = get_args(Device)
    return parse_word(text, known, "a device")


def parse_offload(text: object) -> Offload:
    """
    >>> parse_offload("Layers"), parse_offload(False), parse_offload("experts")
    ('layers', 'none', 'auto')
    """
    known: tuple[Offload, ...] = get_args(Offload)
    aliases = {"experts": "auto", **dict.fromkeys(_OFF, "none")}
    return parse_word(text, known, "a way to offload", aliases)


def parse_draft(text: object) -> int | None:
    """The tokens to draft at a time: 0 for `off`, which YAML reads as false, and None for `auto`.

    >>> parse_draft("3"), parse_draft(False), parse_draft("auto")
    (3, 0, None)
    """
    spelling = str(text).strip().lower()
    if spelling in ("auto", *_OFF):
        return None if spelling == "auto" else 0
    with suppress(BadInputError):
        if (tokens := parse_count(text)) <= MAX_DRAFT_TOKENS:
            return tokens
    raise BadInputError(
        f"{text!r} is not a draft setting. Give auto, off, or the number of tokens to draft at a "
        f"time, from 1 to {MAX_DRAFT_TOKENS}."
    )


def parse_min_speed(text: object) -> float:
    """
    >>> parse_min_speed("20 tokens/s"), parse_min_speed(0)
    (20.0, 0)
    """
    return 0 if str(text).strip().lower() in (*_OFF, "0.0") else parse_rate(str(text))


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
