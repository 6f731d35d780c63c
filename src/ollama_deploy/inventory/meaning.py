"""What a variable's text means to Ollama, so that two spellings of one setting compare equal."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.bind import parse_bind
from ollama_deploy.inventory.values import seconds_to_ollama

DEFAULT_SECONDS = 300  # of both durations
_FALSE = ("0", "f", "F", "false", "False", "FALSE")


def same_setting(name: str, one: str | None, other: str | None) -> bool:
    """None stands for a secret, which equals nothing.

    >>> same_setting("OLLAMA_KEEP_ALIVE", "5m", "'300'"), same_setting("OLLAMA_HOST", "", ":11434")
    (True, False)
    """
    if one is None or other is None:
        return False
    read = next((read for names, read in _READERS.items() if re.fullmatch(names, name)), None)
    return read(trimmed(one)) == read(trimmed(other)) if read else one == other


def trimmed(text: str) -> str:
    return text.strip().strip("\"'")


def is_true(text: str) -> bool:
    """Any word that Ollama does not know is true, `off` and `no` included."""
    return text not in ("", *_FALSE)


def count(text: str, default: int = 0) -> int:
    return int(text) if re.fullmatch("[0-9]+", text) else default


def _bind(text: str) -> object:
    with suppress(BadInputError):
        bind = parse_bind(text)
        return bind.port if bind.is_everywhere else bind  # 0.0.0.0 and :: both take both families
    return text


def _duration(text: str, *, zero: float) -> float:
    seconds = round(seconds_to_ollama(text, DEFAULT_SECONDS), 9)
    return math.inf if seconds < 0 else seconds or zero


def _log_level(text: str) -> int:
    return 1 if text in ("t", "T", "true", "True", "TRUE") else count(text)


_READERS: dict[str, Callable[[str], object]] = {
    "OLLAMA_HOST": _bind,
    "OLLAMA_MODELS": lambda text: PurePosixPath(re.sub("^/+", "/", text)),
    "OLLAMA_KEEP_ALIVE": lambda text: _duration(text, zero=0),
    "OLLAMA_LOAD_TIMEOUT": lambda text: _duration(text, zero=math.inf),
    "OLLAMA_DEBUG": _log_level,
    "OLLAMA_KV_CACHE_TYPE": lambda text: text.lower() or "f16",
    "OLLAMA_NUM_PARALLEL": lambda text: count(text, 1),
    "OLLAMA_MAX_QUEUE": lambda text: count(text, 512),
    "OLLAMA_MAX_TRANSFER_STREAMS": lambda text: count(text, 4),
    "OLLAMA_(CONTEXT_LENGTH|GPU_OVERHEAD|MAX_LOADED_MODELS)": count,
    "OLLAMA_(ORIGINS|REMOTES)": lambda text: set(text.split(",")),
    # Left empty, these are on or off by the release and the model.
    "OLLAMA_(FLASH_ATTENTION|GO_TEMPLATE|IGPU_ENABLE|VULKAN)": lambda text: text and is_true(text),
    "OLLAMA_(AUTH|DEBUG_LOG_REQUESTS|MULTIUSER_CACHE|NEW_ENGINE|NOHISTORY|NOPRUNE|NO_CLOUD"
    "|SCHED_SPREAD)": is_true,
    r"OLLAMA_\w+": str,
    "(?i:(https?|all)_proxy)": lambda text: text.removeprefix("http://").rstrip("/"),
}
