"""The one rule for secrets: a value is secret unless it is a setting known to be harmless.

Hosts and the controller share this file, as ollama_deploy.secrecy is a link to it. So it imports
only the standard library.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

MASK = "***"
# Names, with the values that are harmless under them.
_HARMLESS = {
    r"OLLAMA_(CONTEXT_LENGTH|DEBUG|DEBUG_LOG_REQUESTS|FLASH_ATTENTION|GO_TEMPLATE|GPU_OVERHEAD|HOST"
    r"|IGPU_ENABLE|KEEP_ALIVE|KV_CACHE_TYPE|LLM_LIBRARY|LOAD_TIMEOUT|MAX_LOADED_MODELS|MAX_QUEUE"
    r"|MAX_TRANSFER_STREAMS|MULTIUSER_CACHE|NEW_ENGINE|NOHISTORY|NOPRUNE|NO_CLOUD|NUM_PARALLEL"
    r"|ORIGINS|REMOTES|SCHED_SPREAD|VULKAN)|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
    r"|CUDA_(DEVICE_ORDER|MODULE_LOADING)|MESA_VK_DEVICE_SELECT|(?i:no_proxy)": r"[^@]*",
    r"OLLAMA_(MODELS|LIBRARY_PATH|TMPDIR)|CUDA_CACHE_PATH|SSL_CERT_(FILE|DIR)|XDG_[A-Z]+_(HOME|DIR)"
    r"|VK_(DRIVER_FILES|ICD_FILENAMES)"
    r"|(LD_LIBRARY_)?PATH|HOME|TMPDIR|PWD|_|SHELL|USER|LOGNAME|LANG|LANGUAGE|LC_[A-Z]+|TZ": r".*",
    # The engines and drivers have too many switches to list.
    r"(LLAMA_ARG|GGML|HSA|CUDA)_\w+|OLLAMA_AUTH": r"(?i)[-\d.,]{0,24}|true|false|on|off|auto",
    r"(?i:(https?|all)_proxy)": r"(\w+://)?([\w.-]*|\[[\da-fA-F:]+\])(:\d+)?/?",
}
# Such a value is hidden only after its name. Hiding every "1" or "cuda" would wreck a log.
_COMMONPLACE = re.compile(r".{0,4}|[A-Za-z]{5,6}|[\d.]{5,6}")
_ANY_LOGIN = re.compile(
    r"(?<=://)[^\s/:@\[]*:(?!\d+[\s/\"'\]])[^@\n]*@(?:[^\s/]*@)?"
    r"|(?<![^\s/:@])[^\s/:@]+:[^\s/]*@|(?<=://)[^\s/]+@"
)
_HASH_ROUNDS = 50_000
_hidden: dict[str, int] = {}  # a pattern for each form of a known secret, with that form's length


def is_secret(name: str, value: str) -> bool:
    return not any(
        re.fullmatch(names, name) and re.fullmatch(values, value.strip().strip("\"'"))
        for names, values in _HARMLESS.items()
    )


def shown(name: str, value: str) -> str | None:
    return None if is_secret(name, value) else value


def hide(variables: Mapping[str, str]) -> None:
    """From now on, `without_credentials` removes the secrets among these."""
    for name, value in variables.items():
        if value and is_secret(name, value):
            _hidden[rf"(?<=\b{re.escape(name)}[=:]){_however_escaped(value)}"] = len(value)
            forms = (form for form in _forms(value) if not _COMMONPLACE.fullmatch(form))
            _hidden.update({_however_escaped(form): len(form) for form in forms})


def without_credentials(text: str) -> str:
    """Removes each known secret by its value, and then whatever looks like the login in a URL."""
    for pattern in sorted(_hidden, key=_hidden.__getitem__, reverse=True):
        text = re.sub(pattern, MASK, text)
    return _ANY_LOGIN.sub(f"{MASK}@", text) if "@" in text else text


def salted_hash(secrets: Mapping[str, str], salt: str = "") -> str:
    """For telling later whether these have changed. It is slow, so that guessing is too."""
    if not secrets:
        return ""
    salt, text = salt or os.urandom(16).hex(), json.dumps(dict(secrets), sort_keys=True)
    digest = hashlib.pbkdf2_hmac("sha256", text.encode(), salt.encode(), _HASH_ROUNDS)
    return f"{salt}:{digest.hex()}"


def has_hash(secrets: Mapping[str, str], hashed: str) -> bool:
    return salted_hash(secrets, hashed.partition(":")[0]) == hashed


def _forms(value: str) -> set[str]:
    """Programs also print the parts of a URL, above all of one that they cannot parse."""
    forms = {value, value.strip().strip("\"'"), *value.splitlines()}
    if login := value.split("://", 1)[-1].rpartition("@")[0]:
        password = login.partition(":")[2]
        as_port = re.split("[/?#]", password)[0]
        header = base64.b64encode(unquote(login).encode()).decode()
        forms |= {login, password, header, f'port ":{as_port}"', f"port: '{as_port}'"}
        forms |= {f'escape "{escape}"' for escape in re.findall("%.{0,2}", login)}
    return forms | set(map(unquote, forms))


def _however_escaped(text: str) -> str:
    """A pattern for the text with any of its punctuation URL-escaped, or escaped as in a string."""

    def spellings(character: str) -> str:
        escaped = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
        plain = "[ +]" if character == " " else re.escape(character)
        return rf"(?:(?i:{escaped}|\\+u{ord(character):04x})|\\{{0,3}}{plain})"

    return "".join(c if c.isascii() and c.isalnum() else spellings(c) for c in text)
