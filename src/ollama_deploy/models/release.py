"""The Ollama release that will pull. A registry's answer for a tag depends on who asks."""

import platform
from dataclasses import dataclass

from ollama_deploy.models.lists import LIST_TYPE, MANIFEST_TYPE
from ollama_deploy.versions import Version, parse_version

_LISTS_SINCE = (0, 40, 0)


@dataclass(frozen=True)
class Release:
    """A release candidate counts as its release.

    >>> [Release.parse(text).reads_lists for text in ("0.35.1", "v0.40.0-rc1", "1.0")]
    [False, True, True]
    """

    version: Version

    @classmethod
    def parse(cls, text: str) -> "Release":
        return cls(parse_version(text))

    def __str__(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def reads_lists(self) -> bool:
        return self.version >= _LISTS_SINCE

    @property
    def accept(self) -> str:
        return f"{LIST_TYPE}, {MANIFEST_TYPE}" if self.reads_lists else MANIFEST_TYPE

    @property
    def user_agent(self) -> str:
        """Registries answer 412 to a client that is too old for a model, and go by this header."""
        return f"ollama/{self} ({platform.machine()} linux) ollama-deploy"
