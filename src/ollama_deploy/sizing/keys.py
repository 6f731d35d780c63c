"""Read the numbers in a GGUF header's keys, refusing those that no model could have."""

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.architectures import MAX_LAYERS
from ollama_deploy.models.description import Metadata


class Keys:
    """A file's keys, without their architecture prefix."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self.architecture = str(metadata.get("general.architecture", ""))
        self.layers = self.required("block_count")
        if self.layers > MAX_LAYERS:
            raise self._damaged(f"claims {self.layers} layers")

    def __contains__(self, key: str) -> bool:
        return f"{self.architecture}.{key}" in self._metadata

    def is_list(self, key: str) -> bool:
        return isinstance(self._metadata.get(f"{self.architecture}.{key}"), tuple)

    def number(self, key: str, default: int = 0) -> int:
        """The value, or the largest of a per-layer list."""
        return max(self._values(key), default=default)

    def required(self, key: str) -> int:
        if value := self.number(key):
            return value
        raise self._damaged(f"gives no {self.architecture or 'ARCHITECTURE'}.{key}")

    def per_layer(self, key: str, default: int = 0) -> list[int]:
        """One value for each layer. A shorter list is a pattern that repeats."""
        values = self._values(key) or [default]
        return [values[layer % len(values)] for layer in range(self.layers)]

    def _values(self, key: str) -> list[int]:
        found = self._metadata.get(f"{self.architecture}.{key}", ())
        values = found if isinstance(found, tuple) else (found,)
        for value in values:
            if isinstance(value, str) or not 0 <= value < 2**32:
                raise self._damaged(f"gives {value!r} for {self.architecture}.{key}")
        return [int(value) for value in values]

    def _damaged(self, problem: str) -> BadInputError:
        return BadInputError(
            f"The GGUF header {problem}, so its memory cannot be worked out. "
            "Name the file of a language model, not a projector, an adapter or a damaged copy."
        )
