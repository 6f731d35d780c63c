"""What a stored model consists of, as `/api/show` tells it."""

import ast
import hashlib
import json
import re
from dataclasses import asdict, dataclass

from .system import Facts

SET_BY_PLAN = ("num_ctx", "num_batch")
SET_BY_SOME_PLANS = ("num_gpu", "main_gpu", "draft_num_predict", "use_mmap")
_AUTOMATIC = {"num_gpu": -1, "main_gpu": None}  # how a plan undoes a source's own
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
    licence: str = ""
    family: str = ""  # a label, by which Ollama's scheduler holds some models to one slot

    @classmethod
    def from_reply(cls, shown: Facts) -> "Contents":
        modelfile, details = shown.get("modelfile", ""), shown.get("details") or {}
        opening = _FILE_LINES.match(modelfile)
        files = re.findall(r"sha256-([0-9a-f]{64})\W*$", opening[1] if opening else "", re.M)
        parameters: dict[str, list[str]] = {}
        for name, value in re.findall(r"^(\S+) +(.*)$", shown.get("parameters", ""), re.M):
            parameters.setdefault(name, []).append(value)
        return cls(
            files=tuple(f"sha256:{digest}" for digest in files),
            parameters=parameters,
            template=shown.get("template", ""),
            system=shown.get("system", ""),
            messages=shown.get("messages") or [],
            renderer=shown.get("renderer") or _renderer_in(shown),
            parent=details.get("parent_model", ""),
            runner=shown.get("runner") or details.get("runner", ""),
            licence=shown.get("license", ""),
            family=details.get("family", ""),
        )

    @property
    def fingerprint(self) -> str:
        """Ledgers hold these, so what goes into one must not change."""
        fields = asdict(self) | {"parent": "", "runner": ""}
        del fields["licence"], fields["family"]
        return digest_of(fields)

    @property
    def wording(self) -> str:
        """A digest of what a person writes in a Modelfile and Ollama's conversion leaves alone."""
        return digest_of([self.system, self.messages, self.parameters, self.licence])

    def has_parameters(self, wanted: Facts) -> bool:
        """Compared as values, since Ollama prints a million as 1e+06. [] is an unset one."""
        held = self.parameter_values()
        return all(held.get(name, []) == value for name, value in wanted.items())

    def parameter_values(self) -> Facts:
        """As they were given. Ollama prints them in Go's syntax, a list as a line for each item."""
        values = {name: list(map(_from_go, lines)) for name, lines in self.parameters.items()}
        return {name: items if name == "stop" else items[0] for name, items in values.items()}

    def is_created_as(
        self, source: "Contents", system: str, parameters: Facts, template: str = ""
    ) -> bool:
        """Whether creating a name from `source` with these settings would give this. [] unsets."""
        held, wanted = self.parameter_values(), source.parameter_values() | parameters
        template = template or source.template
        if self.has_renderer_unlike(source):
            template = self.template
            wanted["stop"] = parameters.get("stop", held.get("stop", []))
        return (
            (self.files, self.template, self.messages) == (source.files, template, source.messages)
            and (self.system, self.licence) == (system or source.system, source.licence)
            and held == {name: value for name, value in wanted.items() if value != []}
        )

    def ignores(self, template: str) -> bool:
        """From 0.30, Ollama shows the GGUF's own template wherever it prefers that one."""
        return bool(template and (self.renderer or self.template != template))

    def needs_new_runner(self, earlier: "Contents") -> bool:
        """A label decides its slots, and a Go template turns off its Jinja. Ollama sees neither."""
        is_jinja, was_jinja = ("{%" in contents.template for contents in (self, earlier))
        return self.family != earlier.family or (is_jinja and not was_jinja)

    def has_renderer_unlike(self, source: "Contents") -> bool:
        """Creating a name gives some families a renderer, and with it a `stop` of its own."""
        return bool(self.renderer and not source.renderer)

    def is_made_from(self, source: "Contents", planned: Facts) -> bool:
        """Whether it is `source` with any context and batch, and at most the `planned` changes."""
        held = self.parameter_values()
        sizes = {name: held.get(name, []) for name in SET_BY_PLAN}
        return any(self.is_created_as(source, "", more | sizes) for more in ({}, planned))

    def is_set_as_planned(self, source: "Contents", planned: Facts) -> bool:
        """A parameter that the plan no longer sets must be the source's again."""
        inherited = source.parameter_values()
        return self.has_parameters({n: inherited.get(n, []) for n in SET_BY_SOME_PLANS} | planned)

    def as_if_planned(self, source: "Contents") -> Facts:
        """The parameters that a plan would have had to set to make it, if any plan sets those."""
        held, inherited = self.parameter_values(), source.parameter_values()
        optional = held.keys() & SET_BY_SOME_PLANS
        changed = {name: held[name] for name in optional if held[name] != inherited.get(name)}
        possible = [("num_gpu", 0), *(item for item in _AUTOMATIC.items() if item[0] in inherited)]
        is_planned = all(item in possible for item in changed.items() if item[0] in _AUTOMATIC)
        return changed if held.keys() >= set(SET_BY_PLAN) and is_planned else {}


def _renderer_in(shown: Facts) -> str:
    """A line of a template or system prompt may read like the Modelfile's own."""
    modelfile = shown.get("modelfile", "")
    for text in (shown.get("template", ""), shown.get("system", "")):
        modelfile = modelfile.replace(f'"{text}"', "")
    found = re.search(r"^(?:RENDERER (\S+)$|PARAMETER |LICENSE |MESSAGE )", modelfile, re.M)
    return (found and found[1]) or ""


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _from_go(text: str) -> object:
    """Python reads Go's numbers and quoted strings as Go means them."""
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return {"true": True, "false": False, "<nil>": None}.get(text, text)
