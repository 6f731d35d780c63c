"""A model's `system`, `template` and `parameters`, as people write them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.inventory.values import UNSET, quoted, structured, word
from ollama_deploy.parameter_types import LARGEST_NUMBER, PARAMETER_TYPES
from ollama_deploy.units import KIB

Parameters = dict[str, int | float | list[str]]

MAX_TEXT_BYTES = 256 * KIB
MAX_STOP_WORDS, MAX_STOP_BYTES = 64, KIB
_LARGEST_INT32 = 2**31 - 1

_DECIDED_BY_PLAN = {
    "num_ctx": "Use the model's option `context`",
    "num_batch": "It follows from `context`, and ollama_tune: true tries others",
    "num_gpu": "Use the model's options `device` and `offload`",
    "main_gpu": "Choose the cards with ollama_gpus",
    "draft_num_predict": "Use the model's option `draft`",
    "use_mmap": "ollama_tune: true tries both ways to load",
}
OWN_PARAMETERS = sorted(PARAMETER_TYPES.keys() - _DECIDED_BY_PLAN.keys())
# What other servers and Ollama's own requests call a setting that has another place here.
_KNOWN_AS = {
    **dict.fromkeys(("max_tokens", "max_new_tokens", "n_predict"), "the parameter num_predict"),
    **dict.fromkeys(("context", "context_length", "n_ctx"), "the model's option `context`"),
    **{name: f"the model's option `{name}`" for name in ("system", "template")},
    **dict.fromkeys(("num_parallel", "parallel"), "ollama_parallel"),
    **dict.fromkeys(("f16_kv", "kv_cache_type"), "ollama_kv_cache_type"),
    "keep_alive": "ollama_keep_alive",
}
# Outside these the runner fails every request, or quietly uses another value.
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("min_p", "top_p", "typical_p"), (0, 1)),
    **dict.fromkeys(("num_thread", "temperature", "top_k"), (0, _LARGEST_INT32)),
    **dict.fromkeys(("num_keep", "repeat_last_n"), (-1, _LARGEST_INT32)),
    "num_predict": (-2, _LARGEST_INT32),
    "repeat_penalty": (0.001, _LARGEST_INT32),
}


def parse_prose(value: object, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Byte for byte. Of what YAML has made something else, only a whole number reads as typed."""
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise BadInputError(
            f"YAML read {quoted(value)[:60]} where text is needed. Put the text in quotes."
        )
    try:
        size_bytes = len(str(value).encode())
    except UnicodeError:
        raise BadInputError("The text is not valid UTF-8. Save its file as UTF-8.") from None
    if size_bytes > max_bytes:
        raise BadInputError(f"The text has {size_bytes:,} bytes. Shorten it to {max_bytes:,}.")
    return str(value)


def parse_template(value: object) -> str:
    """Only Ollama can parse it, which it does as the name is made."""
    if not re.search(r"\.(Prompt|Messages)\b", text := parse_prose(value)) or "{{" not in text:
        raise BadInputError(
            "It uses neither .Prompt nor .Messages, so the model would never see a request. Give "
            "the text of a Go template, not of a Jinja one. For a file, write "
            "\"{{ lookup('file', 'PATH', rstrip=false) }}\"."
        )
    return text


def parse_parameters(value: object) -> Parameters:
    """
    >>> parse_parameters({"temperature": "0.7", "top_k": 40.0, "stop": "a, b", "seed": None})
    {'stop': ['a, b'], 'temperature': 0.7, 'top_k': 40}
    """
    if not isinstance(value := structured(value), Mapping):
        raise BadInputError("Write each as `name: value`, such as `temperature: 0.2`, with no `-`.")
    parsed: Parameters = {}
    for key, item in value.items():
        if (name := _parameter_name(key)) in parsed:
            raise BadInputError(f"{name} is given twice. Remove one.")
        if item not in UNSET:
            parsed[name] = _stop_words(item) if name == "stop" else _number(name, item)
    return dict(sorted(parsed.items()))


def _parameter_name(key: object) -> str:
    name = word(key).replace("-", "_")
    if name in _DECIDED_BY_PLAN:
        raise BadInputError(
            f"{name} changes the model's memory, which the plan sizes. {_DECIDED_BY_PLAN[name]}."
        )
    if name not in PARAMETER_TYPES:
        hint = did_you_mean(name, PARAMETER_TYPES) or f" Use one of {', '.join(OWN_PARAMETERS)}."
        if name in _KNOWN_AS:
            hint = f" Use {_KNOWN_AS[name]}."
        raise BadInputError(f"Ollama has no parameter {quoted(key)}, and would ignore it.{hint}")
    return name


def _number(name: str, value: object) -> int | float:
    least, most = _RANGES.get(name, (-LARGEST_NUMBER, LARGEST_NUMBER))
    is_whole = PARAMETER_TYPES[name] is int
    with suppress(InvalidOperation, ValueError):
        number = Decimal(str(value))
        if least <= float(number) <= most and abs(number) <= LARGEST_NUMBER:
            if not is_whole:
                return float(number)
            if number == int(number):
                return int(number)
    span = f" from {least}" + f" to {most}" * (most == 1) if name in _RANGES else ""
    raise BadInputError(
        f"{name} is {quoted(value)[:60]}. Write a {'whole ' * is_whole}number{span}."
    )


def _stop_words(value: object) -> list[str]:
    words = value if isinstance(value, list | tuple) else [value]
    if len(words) > MAX_STOP_WORDS:
        raise BadInputError(f"stop has {len(words)} words. List at most {MAX_STOP_WORDS}.")
    try:
        return list(map(_stop_word, words))
    except BadInputError as error:
        raise BadInputError(f"stop: {error}") from None


def _stop_word(value: object) -> str:
    if isinstance(value, Mapping) and list(value.values()) == [None]:  # `- User:`
        return f"{_stop_word(*value)}:"
    if value in UNSET:
        raise BadInputError(
            "An empty word would end every reply at once. Remove it, or put it in quotes if it "
            "starts with #."
        )
    return parse_prose(value, MAX_STOP_BYTES)
