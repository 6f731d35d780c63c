"""Check a model's parameters. Ollama stores any, and a wrong type then fails every load."""

import math
from collections.abc import Callable
from typing import Any

from .system import Facts, HostError

# From `Options` in Ollama's api/types.go.
_WHOLE = (
    *("draft_num_predict", "main_gpu", "num_batch", "num_ctx", "num_gpu", "num_keep"),
    *("num_predict", "num_thread", "repeat_last_n", "seed", "top_k"),
)
_DECIMAL = (
    *("frequency_penalty", "min_p", "presence_penalty", "repeat_penalty"),
    *("temperature", "top_p", "typical_p"),
)


def _is_number(value: Any) -> bool:
    """Ollama keeps every number as a 64-bit float, which would round a larger one."""
    return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) <= 2**53


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(
        _WHOLE, ("a whole number without quotes", lambda v: _is_number(v) and v == math.floor(v))
    ),
    **dict.fromkeys(_DECIMAL, ("a number without quotes", _is_number)),
    "stop": ("a list of strings", _is_texts),
    "use_mmap": ("true or false", lambda value: isinstance(value, bool)),
}


def check_parameters(parameters: Facts) -> None:
    for name, value in parameters.items():
        if name not in _KINDS:
            raise HostError(
                f"Ollama has no parameter '{name}'. Use one of: {', '.join(sorted(_KINDS))}."
            )
        kind, fits = _KINDS[name]
        if not fits(value):
            raise HostError(f"The parameter {name} is {value!r}. Write it as {kind}.")
