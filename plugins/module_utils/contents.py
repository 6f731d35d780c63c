"""What a stored model consists of, as `/api/show` tells it."""

import ast
import hashlib
import json
import re
from dataclasses import asdict, dataclass, replace

from .system import Facts

SET_BY_PLAN = ("num_ctx", "num_batch")
# A Modelfile opens with its files. The same words further down are part of a template or licence.
_FILE_LINES = re.compile(r"(?:#.*\n|\n)*((?:(?:FROM|ADAPTER|DRAFT) .*\n)*)")


@dataclass(frozen=True)
class Contents:
    files: tuple[str, ...]  # digests: the weights first, then any adapter, draft or projector
    parameters: dict[str, list[str]]
    template: str
    system: str
    messages: list[Facts]
    renderer: str  # code in Ollama that is used in place of the template
    parent: str  # the name that it was created from, if the server knows
    runner: str  # from 0.40: `ggml`, or `llamacpp` for a file in llama.cpp's own format

    @classmethod
    def from_reply(cls, shown: Facts) -> "Contents":
        modelfile, details = shown.get("modelfile", ""), shown.get("details") or {}
        opening = _FILE_LINES.match(modelfile)
        files = re.findall(r"sha256-([0-9a-f]{64})\W*$", opening[1] if opening else "", re.M)
        renderer = re.search(r"^RENDERER (\S+)$", modelfile, re.M)
        parameters: dict[str, list[str]] = {}
        for name, value in re.findall(r"^(\S+) +(.*)$", shown.get("parameters", ""), re.M):
            parameters.setdefault(name, []).append(value)
        return cls(
            files=tuple(f"sha256:{digest}" for digest in files),
            parameters=parameters,
            template=shown.get("template", ""),
            system=shown.get("system", ""),
            messages=shown.get("messages") or [],
            renderer=shown.get("renderer") or (renderer[1] if renderer else ""),
            parent=details.get("parent_model", ""),
            runner=shown.get("runner") or details.get("runner", ""),
        )

    @property
    def fingerprint(self) -> str:
        text = json.dumps(asdict(replace(self, parent="", runner="")), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def has_parameters(self, wanted: dict[str, int]) -> bool:
        """Compared as numbers, since Ollama prints a million as 1e+06."""
        held = self.parameter_values()
        return all(held.get(name) == value for name, value in wanted.items())

    def parameter_values(self) -> Facts:
        """As they were given. Ollama prints them in Go's syntax, a list as a line for each item."""
        values = {name: list(map(_from_go, lines)) for name, lines in self.parameters.items()}
        return {name: items if name == "stop" else items[0] for name, items in values.items()}

    def is_created_as(self, source: "Contents", system: str, parameters: Facts) -> bool:
        """Whether creating a name from `source` with these settings would give this. [] unsets."""
        held, wanted = self.parameter_values(), source.parameter_values() | parameters
        template = source.template
        if self.has_renderer_unlike(source):
            template = self.template
            wanted["stop"] = parameters.get("stop", held.get("stop", []))
        return (
            (self.files, self.template, self.messages) == (source.files, template, source.messages)
            and self.system == (system or source.system)
            and held == {name: value for name, value in wanted.items() if value != []}
        )

    def has_renderer_unlike(self, source: "Contents") -> bool:
        """Creating a name gives some families a renderer, and with it a `stop` of its own."""
        return bool(self.renderer and not source.renderer)

    def is_made_from(self, source: "Contents") -> bool:
        """Whether it is `source` with nothing changed, but for the parameters that a plan sets."""
        held = self.parameter_values()
        return self.is_created_as(source, "", {name: held.get(name, []) for name in SET_BY_PLAN})


def _from_go(text: str) -> object:
    """Python reads Go's numbers and quoted strings as Go means them."""
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return {"true": True, "false": False}.get(text, text)
