"""The clients' keys. No message repeats a key, or anything that could be one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

import yaml

from ollama_deploy.errors import BadInputError

MIN_KEY_LENGTH, MAX_KEY_LENGTH = 16, 512
MAX_NAME_LENGTH = 64
MAX_KEYS = 1000
_MAX_TEXT_LENGTH = MAX_KEYS * (MAX_NAME_LENGTH + MAX_KEY_LENGTH + 16)
_NAME = rf"[A-Za-z0-9][A-Za-z0-9._@-]{{0,{MAX_NAME_LENGTH - 1}}}"  # one word in a log or a map
_HOW_TO_MAKE = "Make one with `openssl rand -hex 24`."
_HOW_TO_WRITE = (
    "Write one `NAME: KEY` on each line, with a name such as laptop, a space after the colon, and "
    f"the key in quotes. {_HOW_TO_MAKE}"
)


def parse_keys(value: object) -> dict[str, str]:
    """
    >>> parse_keys("laptop=0123456789abcdef, ci=fedcba9876543210==")
    {'laptop': '0123456789abcdef', 'ci': 'fedcba9876543210=='}
    """
    pairs = list(islice(_pairs(_decoded(value) if isinstance(value, str) else value), MAX_KEYS + 1))
    if len(pairs) > MAX_KEYS:
        raise BadInputError(f"There are over {MAX_KEYS:,} keys. List at most that many.")
    keys: dict[str, str] = {}
    for number, (written, key) in enumerate(pairs, 1):
        name = _parse_name(written, number)
        if name in keys:
            raise BadInputError(f"The name of {_called(name, number)} is used twice. Change one.")
        keys[name] = _parse_key(key, _called(name, number))
    return keys


def require_distinct(
    keys: Mapping[str, str], admin_keys: Mapping[str, str], *, needs_one: bool
) -> None:
    if needs_one and not keys and not admin_keys:
        raise BadInputError(
            "ollama_gateway_keys is empty, or not set for this host, so the gateway would let "
            f"nobody in. {_HOW_TO_WRITE}"
        )
    names, holders = keys.keys() | admin_keys.keys(), dict[str, str]()
    for variable, listed in (("gateway_keys", keys), ("gateway_admin_keys", admin_keys)):
        for number, (name, key) in enumerate(listed.items(), 1):
            holder = f"{_called(name, number)} in ollama_{variable}"
            if name in keys and name in admin_keys:
                raise BadInputError(
                    f"The name of {holder} is in ollama_gateway_admin_keys too. Keep one of the "
                    "two, since an admin key may also use the models."
                )
            if key in names:
                raise BadInputError(
                    f"The key of {holder} is also a client's name, and names are logged. "
                    f"{_HOW_TO_MAKE}"
                )
            if holders.setdefault(key, holder) != holder:
                raise BadInputError(
                    f"The key of {holder} is also that of {holders[key]}, so neither could be "
                    f"revoked alone. Give each its own. {_HOW_TO_MAKE}"
                )


def _decoded(text: str) -> object:
    """What `-e`, a file's lookup or one vaulted value gives: JSON, YAML, or NAME=KEY pairs."""
    if len(text) > _MAX_TEXT_LENGTH:
        raise BadInputError(f"The text is too long for {MAX_KEYS:,} keys. List at most that many.")
    _require_decrypted(text, "The value")
    with suppress(yaml.YAMLError, RecursionError):
        # This loader leaves 0123 as it is written.
        if isinstance(loaded := yaml.load(text, yaml.BaseLoader), dict | list):
            return loaded
    pairs = (re.split(rf",(?={_NAME}=)", word) for word in re.split(r",?\s+", _trimmed(text)))
    return [pair for some in pairs for pair in some if pair]


def _pairs(value: object) -> Iterator[tuple[object, object]]:
    if isinstance(value, Mapping):
        yield from value.items()
        return
    for entry in value if isinstance(value, list | tuple) else [value]:
        if isinstance(entry, Mapping) and entry.keys() == {"name", "key"}:
            yield entry["name"], entry["key"]
        elif isinstance(entry, Mapping):
            yield from entry.items()
        # A key in base64 may end in `=`, and is no name.
        elif isinstance(entry, str) and (pair := re.fullmatch(r"(?s)([^=]+)=([^=].*)", entry)):
            yield pair[1], pair[2]
        else:
            raise BadInputError(f"Each key needs the name of its client. {_HOW_TO_WRITE}")


def _parse_name(value: object, number: int) -> str:
    name = str(value).strip()
    # Words and numbers seldom alternate this often, and random text nearly always does.
    turns = re.findall(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])", name[:MAX_KEY_LENGTH])
    if len(name) >= MIN_KEY_LENGTH and len(turns) >= 7:
        raise BadInputError(
            f"The name of entry {number} looks like a key, and names are logged. {_HOW_TO_WRITE}"
        )
    if value is None or isinstance(value, bool) or not re.fullmatch(_NAME, name):
        raise BadInputError(
            f"The name of entry {number} cannot be used. A name has up to {MAX_NAME_LENGTH} "
            f"letters, digits and . _ @ -, and starts with a letter or a digit. {_HOW_TO_WRITE}"
        )
    return name


def _parse_key(value: object, client: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise BadInputError(f"The key of {client} is not text. {_HOW_TO_WRITE}")
    key = "" if value is None else _trimmed(str(value))
    _require_decrypted(key, f"The key of {client}")
    if not key:
        fault = "is empty. If it comes from a lookup or a variable, check that"
    elif len(key) < MIN_KEY_LENGTH:
        fault = f"is too short. A key needs at least {MIN_KEY_LENGTH} characters, after `NAME: `"
    elif len(key) > MAX_KEY_LENGTH:
        fault = f"is too long. A key has at most {MAX_KEY_LENGTH} characters"
    elif not re.fullmatch("[!-~]+", key):
        fault = "has a space, a line break or a character outside ASCII, which clients cannot send"
    else:
        return key
    raise BadInputError(f"The key of {client} {fault}. {_HOW_TO_MAKE}")


def _require_decrypted(text: str, subject: str) -> None:
    if text.lstrip().startswith("$ANSIBLE_VAULT"):
        raise BadInputError(f"{subject} is still encrypted. Write `!vault |` before it.")


def _trimmed(text: str) -> str:
    return text.removeprefix("\ufeff").strip()


def _called(name: str, number: int) -> str:
    """A name as long as a key may be one, written in the wrong place."""
    return f"'{name}'" if len(name) < MIN_KEY_LENGTH else f"entry {number}"
