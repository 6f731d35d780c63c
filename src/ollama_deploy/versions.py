"""Ollama's version numbers."""

import re

from ollama_deploy.errors import BadInputError

DEFAULT_OLLAMA_VERSION = "0.40.16"

Version = tuple[int, int, int]

VERSION = re.compile(r"[vV]?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?(?:[-+].*)?")


def parse_version(text: str) -> Version:
    """A release candidate counts as its release.

    >>> parse_version("v0.33.0-rc2"), parse_version("0.24")
    ((0, 33, 0), (0, 24, 0))
    """
    match = VERSION.fullmatch(text.strip())
    if match is None:
        raise BadInputError(
            f"'{text}' is not an Ollama version. Write it like {DEFAULT_OLLAMA_VERSION}."
        )
    return int(match[1]), int(match[2]), int(match[3] or 0)
