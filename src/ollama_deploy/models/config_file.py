"""Read a Hugging Face configuration, whose fields may hold anything."""

import json
from pathlib import Path
from typing import Any

from ollama_deploy.errors import BadInputError
from ollama_deploy.units import MIB, format_bytes

_MAX_FILE_BYTES = 16 * MIB  # quantized models list every tensor, which takes a few
_MAX_NUMBER = 2**31


class ConfigFile:
    """An object of settings. A null counts as absent."""

    def __init__(self, source: str, fields: dict[str, Any]) -> None:
        self.source = source
        self.fields = fields

    def __contains__(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def first(self, *names: str) -> Any:
        return next((self.fields[name] for name in names if name in self), None)

    def number(self, *names: str) -> int:
        """The first of these that is set, or 0. Of a per-layer list, the largest."""
        return max(self.numbers(*names), default=0)

    def numbers(self, *names: str) -> list[int]:
        for name in names:
            if name in self:
                found = self.fields[name]
                values = found if isinstance(found, list) else [found]
                return [self._whole(name, value) for value in values]
        return []

    def required(self, *names: str) -> int:
        if value := self.number(*names):
            return value
        raise self.refusal(f"gives no {names[0]} above zero")

    def words(self, *names: str) -> list[str]:
        """A list of names, or the letters of a pattern such as 'LLLG'."""
        found = self.first(*names)
        return list(map(str, found)) if isinstance(found, list | str) else []

    def items(self, *names: str) -> list[Any]:
        found = self.first(*names)
        return found if isinstance(found, list) else []

    def part(self, *names: str) -> "ConfigFile":
        return self.nested(self.first(*names))

    def nested(self, value: object) -> "ConfigFile":
        return ConfigFile(self.source, value if isinstance(value, dict) else {})

    def refusal(self, problem: str) -> BadInputError:
        return BadInputError(
            f"{self.source} {problem}, so it cannot be sized. "
            "Use the config.json from the root of a language model's repository."
        )

    def _whole(self, name: str, value: Any) -> int:
        if type(value) not in (int, float) or not 0 <= value < _MAX_NUMBER or value % 1:
            raise self.refusal(f"gives {value!r:.40} for {name}, where a count is needed")
        return int(value)


def read_config(path: Path) -> ConfigFile:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if len(content) > _MAX_FILE_BYTES:
        limit = format_bytes(_MAX_FILE_BYTES)
        raise BadInputError(f"{path} is over {limit}, too large for a config.json. Check the path.")
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        found = "a web page" if content.lstrip().startswith(b"<") else f"not valid JSON ({error})"
        raise BadInputError(
            f"{path} is {found if content.strip() else 'empty'}. Download the raw config.json."
        ) from error
    if not isinstance(fields, dict):
        raise BadInputError(f"{path} holds no JSON object. Name the model's config.json.")
    return ConfigFile(str(path), fields)
