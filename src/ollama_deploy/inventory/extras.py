"""The user's own variables for the server: `ollama_environment`."""

import re
from collections.abc import Callable, Mapping

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.inventory.values import (
    ollama_duration,
    parse_flag,
    parse_seconds,
    parse_text,
    structured,
)
from ollama_deploy.sizing.environment import PLANNED_VARIABLES
from ollama_deploy.units import parse_bytes, parse_count

# Other spellings of an inventory setting.
ALIASES = {
    "OLLAMA_HOST": "host",
    "OLLAMA_KEEP_ALIVE": "keep_alive",
    "OLLAMA_MAX_QUEUE": "max_queue",
    "OLLAMA_MODELS": "models_dir",
}
DECIDED_BY_PLAN = frozenset(PLANNED_VARIABLES)
_TUNING = re.compile(
    r"(OLLAMA|LLAMA|GGML|HSA|CUDA)_(?!.*(KEY|TOKEN|SECRET|PASS)).*|.*_VISIBLE_DEVICES|(?i:\w+_proxy)"
)
_SETTING_TO_USE = {
    "CUDA_VISIBLE_DEVICES": "ollama_gpus",
    "OLLAMA_CONTEXT_LENGTH": "`context` on a model in ollama_models",
    "OLLAMA_FLASH_ATTENTION": "ollama_kv_cache_type",
    "OLLAMA_IGPU_ENABLE": "ollama_backend",
    "OLLAMA_KV_CACHE_TYPE": "ollama_kv_cache_type",
    "OLLAMA_LLM_LIBRARY": "ollama_backend",
    "OLLAMA_MAX_LOADED_MODELS": "`resident` on the models in ollama_models",
    "OLLAMA_NUM_PARALLEL": "ollama_parallel",
    "OLLAMA_SCHED_SPREAD": "ollama_spread",
    "OLLAMA_VULKAN": "ollama_backend",
}


def _flag(value: object) -> str:
    """Ollama takes any word that it does not know for true, `off` and `no` included."""
    return str(int(parse_flag(value)))


_CONVERSIONS: dict[str, Callable[[object], str]] = {
    "OLLAMA_AUTH": _flag,
    "OLLAMA_DEBUG": lambda value: "2" if str(value).strip() == "2" else _flag(value),
    "OLLAMA_DEBUG_LOG_REQUESTS": _flag,
    "OLLAMA_GO_TEMPLATE": _flag,
    "OLLAMA_GPU_OVERHEAD": lambda v: str(v) if str(v).isdecimal() else str(parse_bytes(v)),
    "OLLAMA_LOAD_TIMEOUT": lambda value: ollama_duration(parse_seconds(value)),
    "OLLAMA_MAX_TRANSFER_STREAMS": lambda value: str(parse_count(value)),
    "OLLAMA_MULTIUSER_CACHE": _flag,
    "OLLAMA_NEW_ENGINE": _flag,
    "OLLAMA_NOHISTORY": _flag,
    "OLLAMA_NOPRUNE": _flag,
    "OLLAMA_NO_CLOUD": _flag,
    "OLLAMA_ORIGINS": lambda v: (
        ",".join(map(parse_text, v)) if isinstance(v, list) else parse_text(v)
    ),
}


def parse_extras(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise BadInputError("Needs lines of `NAME: value`.")
    extras = {}
    for name, given in value.items():
        _require_free_name(str(name))
        try:
            extras[name] = _CONVERSIONS.get(name, _any_value)(given)
        except BadInputError as error:
            raise BadInputError(f"{name}: {error}") from None
    return extras


def is_secret(name: str, value: str) -> bool:
    """Every user of a host can read a unit's Environment= lines, so only tuning goes there."""
    return not _TUNING.fullmatch(name) or "@" in value


def secrets_in(value: object) -> dict[str, str]:
    extras = structured(value)
    assert isinstance(extras, Mapping), "the settings have been checked"
    parsed = parse_extras({name: given for name, given in extras.items() if name not in ALIASES})
    return {name: text for name, text in sorted(parsed.items()) if is_secret(name, text)}


def _any_value(value: object) -> str:
    return _flag(value) if isinstance(value, bool) else parse_text("" if value is None else value)


def _require_free_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        # Only up to the "=": what follows it may be a secret.
        raise BadInputError(f"'{name.partition('=')[0]}' is not a name. Write `NAME: value`.")
    if name in DECIDED_BY_PLAN or name in _SETTING_TO_USE:
        remedy = f"Set {_SETTING_TO_USE[name]}" if name in _SETTING_TO_USE else "Leave it out"
        raise BadInputError(f"{name} is decided by the plan, which counts on it. {remedy} instead.")
    if name.upper().startswith("OLLAMA_") and name != name.upper():
        known = [*_CONVERSIONS, *ALIASES, *_SETTING_TO_USE]
        raise BadInputError(f"Ollama reads only names in capitals.{did_you_mean(name, known)}")
