"""The ways in which reading a model fails, told apart by what a caller may do next."""

from ollama_deploy.errors import BadInputError, DeployError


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
