"""Inventory values as people write them, converted where that is unambiguous and else refused."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import urlsplit

import yaml

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.secrecy import MASK, is_secret
from ollama_deploy.units import parse_tokens

VerifyDepth = Literal["quick", "full"] | int

# A key with nothing after it, in YAML or after -e, means the default.
UNSET = (None, "")
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "on", "y", "t"), True),
    **dict.fromkeys(("0", "false", "no", "off", "n", "f"), False),
}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT = r"ms|s(?:ec|econd)?s?|m(?:in|inute)?s?|h(?:r|our)?s?|d(?:ays?)?|w(?:eeks?)?"
_DURATION_PART = rf"(\d+(?:\.\d+)?)\s*({_UNIT})\s*"
_GO_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_GO_PART = rf"(\d+\.?\d*|\.\d+)({'|'.join(_GO_UNITS)})"
_SYSTEM_FOLDERS = re.compile(r"/(|bin|boot|etc|home|lib|opt|root|sbin|tmp|usr|usr/\w+|var|var/lib)")


def word(value: object) -> str:
    return str(value).strip().lower()


def quoted(value: object) -> str:
    """For a message. A login, or a variable that slipped in from elsewhere, is left out.

    >>> print(quoted("http://me:a/b c@proxy"), quoted([{"HF_TOKEN": "x", "context": 1}]))
    '***@proxy' [{'HF_TOKEN': '***', 'context': '1'}]
    """
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(quoted, value))}]"
    if isinstance(value, Mapping):
        pairs = (
            f"{quoted(key)}: {quoted(MASK if _is_secret_variable(str(key), item) else item)}"
            for key, item in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    text = re.sub(r"(?s)^(?!/).*@", f"{MASK}@", str(value))
    if (found := re.search(r"(?s)\b(\w+)[=:](.+)", text)) and _is_secret_variable(*found.groups()):
        text = text[: found.start(2)] + MASK
    return f"'{text}'"


def _is_secret_variable(name: str, value: object) -> bool:
    looks_like_one = re.fullmatch(r"[A-Z]\w*_[A-Z\d_]+|[A-Z]{3,}|\w+_proxy", name)
    return bool(looks_like_one) and is_secret(name, str(value))


def parse_text(value: object) -> str:
    """One line. The value is left out of the message, since it may be a secret."""
    if not isinstance(value, str | int | float) or isinstance(value, bool):
        kind = "true or false" if isinstance(value, bool) else f"a {type(value).__name__}"
        raise BadInputError(f"Found {kind} where text is needed. Put the value in quotes.")
    text = str(value).strip()
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
        raise BadInputError("The value holds a line break or a control character. Use one line.")
    return text


def parse_flag(value: object) -> bool:
    if (flag := _FLAGS.get(word(value))) is None:
        raise BadInputError(f"{quoted(value)} is neither true nor false. Write one of the two.")
    return flag


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (choice := word(value)) not in choices:
            hint = did_you_mean(choice, choices)
            raise BadInputError(f"{quoted(value)} is not one of {', '.join(choices)}.{hint}")
        return choice

    return parse


def parse_verify_depth(value: object) -> str | int:
    if (text := word(value)) in ("quick", "full", "auto"):
        return text.replace("auto", "quick")
    with suppress(BadInputError):
        return parse_tokens(value)
    raise BadInputError(
        f"{quoted(value)} is not a depth. Write quick, full, or a number of tokens such as 32K."
    )


def structured(value: object) -> object:
    """`-e name=[a,b]` gives text, where YAML would have given a list or a mapping."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(yaml.YAMLError):
            return yaml.safe_load(value)
    return value


def parse_list(value: object) -> list[object]:
    """A YAML list, a lone value, or values between commas, as `-e` gives them."""
    if isinstance(value := structured(value), list | tuple):
        return list(value)
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value]


def parse_seconds(value: object) -> float:
    """Negative means forever. Ollama itself knows no days, and reads `1d` as five minutes.

    >>> parse_seconds("1d"), parse_seconds("1h 30m"), parse_seconds("forever"), parse_seconds(90)
    (86400.0, 5400.0, -1.0, 90.0)
    """
    text = word(value)
    magnitude = text.removeprefix("-")
    if re.fullmatch(r"\d+(\.\d+)?", magnitude):
        seconds = float(magnitude)
    elif re.fullmatch(f"({_DURATION_PART})+", magnitude):
        parts = re.findall(_DURATION_PART, magnitude)
        seconds = sum(float(n) * _SECONDS[unit if unit == "ms" else unit[0]] for n, unit in parts)
    elif text == "forever":
        return -1.0
    else:
        raise BadInputError(f"{quoted(value)} is not a duration. Write 30m, 2h, 1d or forever.")
    # Go's durations end at 292 years, and Ollama would fall back to its default.
    return -1.0 if (text != magnitude and seconds) or seconds > 9e9 else seconds


def ollama_duration(seconds: float) -> str:
    """
    >>> [ollama_duration(seconds) for seconds in (86400, 300, 90, 0, -1)]
    ['24h', '5m', '90s', '0s', '-1']
    """
    if seconds < 0:
        return "-1"
    unit = next((u for u in "hm" if seconds and seconds % _SECONDS[u] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


def seconds_to_ollama(text: str, default: float) -> float:
    """Ollama reads a Go duration or whole seconds, and takes anything else for the default.

    >>> [seconds_to_ollama(text, 300) for text in ("1h30m", "90", "1ms", "-1s", "1d", "10 min")]
    [5400.0, 90.0, 0.001, -1.0, 300, 300]
    """
    found = re.fullmatch(rf"([-+]?)(\d+|(?:{_GO_PART})+)", text.strip().strip("\"'"))
    if found is None:
        return default
    parts = re.findall(_GO_PART, found[2]) or [(found[2], "s")]
    return sum(float(found[1] + number) * _GO_UNITS[unit] for number, unit in parts)


def parse_version(value: object) -> str:
    text = word(value).removeprefix("v")
    if not re.fullmatch(r"\d+\.\d+\.\d+(-rc\d+)?", text):
        raise BadInputError(
            f"{quoted(value)} is not a release. Write all three numbers, such as 0.24.0, "
            "or leave it out to keep what is installed."
        )
    return text


def parse_path(value: object) -> str:
    text = parse_text(value)
    if not text.startswith("/") or ".." in text.split("/") or re.search(r"[\"'\\]", text):
        raise BadInputError(
            f"{quoted(text)} cannot be used. Give a full path from /, with no '..', quote or "
            "backslash."
        )
    return str(PurePosixPath("/", text.lstrip("/")))


def parse_own_folder(value: object) -> str:
    if _SYSTEM_FOLDERS.fullmatch(path := parse_path(value)):
        raise BadInputError(
            f"{path} belongs to the system. Name a folder of Ollama's own, such as /srv/ollama."
        )
    return path


def parse_url(value: object) -> str:
    text = parse_text(value).rstrip("/")
    if "@" in text:
        raise BadInputError("The URL holds credentials, which would be logged. Leave them out.")
    with suppress(ValueError):
        if re.fullmatch(r"https?://\S+", text) and urlsplit(text).hostname:
            return text
    raise BadInputError(f"{quoted(text)} is not a URL. Start it with https:// or http://.")


def parse_network(value: object) -> str:
    """
    >>> parse_network("192.168.1.20/24"), parse_network("fd00::1")
    ('192.168.1.0/24', 'fd00::1/128')
    """
    try:
        network = ipaddress.ip_network(str(value).strip(), strict=False)
    except ValueError:
        raise BadInputError(
            f"{quoted(value)} is not an address or a network. Write one such as 192.168.1.0/24."
        ) from None
    if network.prefixlen == 0 or "%" in str(network):
        raise BadInputError(
            f"{quoted(value)} does not limit who may connect, and Ollama has no authentication. "
            "List the networks that need it. With a gateway, list none to let every key in."
        )
    return str(network)


def parse_image(value: object) -> str:
    if not re.fullmatch(r"\w[\w./:-]*(@sha\d+:\w+)?", text := parse_text(value), re.ASCII):
        raise BadInputError(f"{quoted(text)} is not an image. Write it like ollama/ollama:0.24.0.")
    return text


def parse_pattern(value: object) -> str:
    """Hosts, as a play's `hosts` takes them."""
    return ",".join(map(parse_text, parse_list(value)))


def parse_serial(value: object) -> int | str | list[int | str]:
    """Batch sizes, as a play's `serial` takes them.

    >>> parse_serial("2"), parse_serial("25%"), parse_serial("1, 50%"), parse_serial([])
    (2, '25%', [1, '50%'], 0)
    """
    sizes = [_batch_size(item) for item in parse_list(value)] or [0]
    return sizes if len(sizes) > 1 else sizes[0]


def _batch_size(value: Any) -> int | str:
    try:
        if isinstance(value, str) and value.endswith("%"):
            return f"{int(value[:-1])}%"
        return int(value)
    except (TypeError, ValueError, OverflowError):
        raise BadInputError(
            f"{quoted(value)} is not a number of hosts. Write a whole number such as 2, a whole "
            "percentage such as 25%, or a list of those."
        ) from None
