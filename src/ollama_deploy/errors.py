"""Errors meant for the user, told apart by what a caller may do next.

Each message says what was found, what is needed and what to do.
"""

import difflib
from collections.abc import Iterable


class DeployError(Exception):
    """An operation failed, or a host cannot do what was asked."""

    exit_status = 1


class BadInputError(DeployError):
    """Something that the user typed or supplied is wrong."""

    exit_status = 2


class RegistryError(DeployError):
    """A registry gave no usable answer. That says nothing about whether a tag exists."""


class NeedsNewerOllamaError(DeployError):
    """A registry has the tag, but withholds it from this version of Ollama."""


class UnusableListError(BadInputError):
    """A tag is a manifest list that holds no manifest to deploy."""


class ShardedError(BadInputError):
    def __init__(self, source: str) -> None:
        super().__init__(
            f"{source} is a sharded GGUF, split over several files, which Ollama cannot pull. "
            "Choose a quant that comes as one file, or join the shards with "
            "'llama-gguf-split --merge'."
        )


class SshUnreachableError(DeployError):
    """The host did not answer, or hung up. A later try may succeed."""


class NeedsSshError(DeployError):
    """A set-up that only `ssh` can follow. The user is given the command."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no known word is close.

    >>> did_you_mean("contxt", ["context", "quant"])
    " Did you mean 'context'?"
    """
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean '{spellings[close[0]]}'?" if close else ""
