"""The user's own variables for the server: `ollama_environment`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.meaning import same_setting
from ollama_deploy.inventory.values import (
    UNSET,
    ollama_duration,
    parse_flag,
    parse_seconds,
    parse_text,
    structured,
)
from ollama_deploy.secrecy import is_secret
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
SETTING_TO_USE = {
    "CUDA_VISIBLE_DEVICES": "ollama_gpus",
    "OLLAMA_CONTEXT_LENGTH": "`context` on a model in ollama_models",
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


def fold_aliases(given: dict[str, object]) -> dict[str, object]:
    """The settings, with OLLAMA_HOST and the like moved out of `environment` to their own keys."""
    if not isinstance(extras := structured(given.get("environment")), Mapping):
        return given
    moved = {}
    for name, setting in ALIASES.items():
        if extras.get(name) in UNSET:
            continue
        if given.get(setting) not in UNSET and not _agree(name, given[setting], extras[name]):
            raise BadInputError(
                f"ollama_{setting} and {name} in ollama_environment set the same thing to "
                "different values. Keep one of the two."
            )
        moved[setting] = extras[name]
    return given | moved | {"environment": {k: v for k, v in extras.items() if k not in ALIASES}}


def parse_extras(value: object) -> dict[str, str]:
    if value == []:
        return {}
    if not isinstance(value, Mapping):
        raise BadInputError("The value is not a mapping. Write one `NAME: value` on each line.")
    extras = {}
    for number, (name, given) in enumerate(value.items(), 1):
        _require_a_name(str(name), given, number)
        _require_free_name(str(name))
        if name in _CONVERSIONS and given in UNSET:
            continue
        try:
            extras[name] = _CONVERSIONS.get(name, _any_value)(given)
        except BadInputError as error:
            fault = str(error)
            if is_secret(name, str(given)):
                fault = re.sub("^'.*' is", "The value is", fault, flags=re.DOTALL)
            raise BadInputError(f"{name}: {fault}") from None
    return extras


def _agree(name: str, one: object, other: object) -> bool:
    with suppress(BadInputError):
        if name == "OLLAMA_KEEP_ALIVE":  # An inventory has more units than Ollama.
            return parse_seconds(one) == parse_seconds(other)
        if name == "OLLAMA_MAX_QUEUE":
            return parse_count(one) == parse_count(other)
        return same_setting(name, str(one), str(other))
    return one == other


def _any_value(value: object) -> str:
    return _flag(value) if isinstance(value, bool) else parse_text("" if value is None else value)


def _require_a_name(key: str, given: object, number: int) -> None:
    """A slip in YAML turns a value, or a part of one, into a key that has no value."""
    if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        return
    start = r"[\w.-]+(?=[:=\s]|$)" if given is not None else r"([A-Z_]+|\w+_proxy)(?=[:=\s])"
    named = f", which starts with '{found[0]}'," if (found := re.match(start, key)) else ""
    raise BadInputError(
        f"Entry {number}{named} is not a name. Write `NAME: value`, with a space after the colon "
        "and the value in quotes."
    )


def _require_free_name(name: str) -> None:
    if name in DECIDED_BY_PLAN or name in SETTING_TO_USE:
        instead = f" Set {SETTING_TO_USE[name]} instead." if name in SETTING_TO_USE else ""
        raise BadInputError(
            f"{name} is decided by the plan, since the models' sizes depend on it. "
            f"Leave it out.{instead}"
        )
    if name.upper().startswith("OLLAMA_") and name != name.upper():
        raise BadInputError(
            f"Ollama would not read '{name}'. Write it in capitals: {name.upper()}."
        )
