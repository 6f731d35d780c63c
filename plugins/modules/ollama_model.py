#!/usr/bin/python
"""Pull, create, load or remove one model on any Ollama server."""

from __future__ import annotations

DOCUMENTATION = r"""
module: ollama_model
short_description: Pull, create, load or remove a model on any Ollama server
description:
  - Uses only the server's API, so it needs neither root nor the rest of this collection.
author: The ollama-deploy maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Says what would change, and changes nothing.
    support: partial
    details: It cannot know whether the registry has a tag, or has moved it, or whether a load fits.
  diff_mode:
    description: Shows the state, digest, system prompt and parameters, before and after.
    support: full
options:
  name:
    description: As for C(ollama pull). Case is ignored, and the tag defaults to V(latest).
    type: str
    required: true
  state:
    description: V(loaded) is V(present), and also keeps the model in memory with no time limit.
    type: str
    choices: [present, absent, loaded]
    default: present
  from:
    description: Create O(name) from this model, which is pulled if it is absent.
    type: str
  system:
    description: The system prompt, in place of that of O(from).
    type: str
  parameters:
    description: Modelfile parameters, laid over those of O(from). C(stop) is a list.
    type: dict
  update:
    description: Pull a stored model (or O(from)) again. It is a change only if the digest moves.
    type: bool
    default: false
  insecure:
    description: The registry speaks plain HTTP. A name that starts with C(http://) says the same.
    type: bool
    default: false
  stall_seconds:
    description: How long a pull may go without new bytes before it fails.
    type: int
    default: 120
  url:
    description: The server, written as in E(OLLAMA_HOST), which is used if this is not given.
    type: str
    default: 127.0.0.1:11434
"""

EXAMPLES = r"""
- name: Keep a variant of a model in memory
  ollama_deploy.core.ollama_model:
    name: reviewer
    from: qwen3:8b
    system: You review code.
    parameters: {num_ctx: 32768, temperature: 0.2}
    state: loaded
"""

RETURN = r"""
actions:
  description: What was done, or in check mode would be.
  type: list
  elements: str
  returned: success
digest:
  description: The model's digest, or null if it is not stored.
  type: str
  returned: success
"""

from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule, env_fallback

from ..module_utils.api import Api, ApiError
from ..module_utils.names import Names, TypedName, full_name, is_kept_loaded, parse_typed_name
from ..module_utils.parameter_types import LARGEST_NUMBER, PARAMETER_TYPES
from ..module_utils.remedies import explain_request
from ..module_utils.system import Facts, HostError

LOAD_SECONDS = 3600  # Ollama itself ends a load that has stalled


def check_parameter(name: str, value: Any) -> None:
    if name not in PARAMETER_TYPES:
        known = ", ".join(sorted(PARAMETER_TYPES))
        raise HostError(f"Ollama has no parameter '{name}'. Use one of: {known}.")
    is_flag = isinstance(value, bool)
    is_number = isinstance(value, (int, float)) and not is_flag and abs(value) <= LARGEST_NUMBER
    is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    kind, fits = {
        int: ("a whole number without quotes", is_number and value % 1 == 0),
        float: ("a number without quotes", is_number),
        list: ("a list of strings", is_texts),
        bool: ("true or false", is_flag),
    }[PARAMETER_TYPES[name]]
    if not fits:
        raise HostError(f"The parameter {name} is {value!r}. Write it as {kind}.")


class ModelTask:
    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.params, self.acts = module, module.params, not module.check_mode
        self.name = parse_typed_name(self.params["name"])
        self.source = parse_typed_name(self.params["from"] or self.params["name"])
        self.system, self.parameters = self.params["system"] or "", self.params["parameters"] or {}
        self.is_derived = self.source.full != self.name.full
        if (self.system or self.parameters) and not self.is_derived:
            raise HostError(
                "`system` and `parameters` make a new model from another, and no other was named. "
                f"Set `from: {self.params['name']}`, and give `name` a name of its own."
            )
        if self.params["stall_seconds"] < 1:
            raise HostError("`stall_seconds` is below 1. Give it a number of seconds, such as 120.")
        for name, value in self.parameters.items():
            check_parameter(name, value)
        self.names = Names(Api(self.params["url"]))
        self.actions: list[str] = []

    def run(self) -> Facts:
        before = self.describe()
        if self.params["state"] == "absent":
            self.attempt("remove", self.name, self.remove)
        else:
            self.attempt("pull", self.source, self.pull)
            if self.is_derived:
                self.attempt("create", self.name, self.create)
            if self.params["state"] == "loaded":
                self.attempt("load", self.name, self.load)
        after = self.describe() if self.acts or not self.actions else self.foresee(before)
        result = {"changed": bool(self.actions), "actions": self.actions}
        digest = self.names.all().get(self.name.full)
        return {**result, "digest": digest, "diff": {"before": before, "after": after}}

    def attempt(self, verb: str, name: TypedName, step: Callable[[], bool]) -> None:
        try:
            if step():
                self.actions.append(f"{verb} {name.spelling}")
        except ApiError as error:
            message = f"Could not {verb} {name.spelling}. {explain_request(error)}"
            self.module.fail_json(message, changed=bool(self.actions), actions=self.actions)

    def remove(self) -> bool:
        is_stored = self.name.full in self.names
        if is_stored and self.acts:
            # Once the name is gone, nothing can ask for its runner to be unloaded.
            for running in self.names.api.loaded():
                if full_name(running["name"]) == self.name.full:
                    self.names.unload(running)
            self.names.delete(self.name.full)
        return is_stored

    def pull(self) -> bool:
        source, before = self.source, self.names.digests(self.source.full)
        if not self.acts and before and self.params["update"]:
            self.module.warn(f"Check mode cannot know whether {source.spelling} has an update.")
        if not self.acts or (before and not self.params["update"]):
            return not before
        insecure = self.params["insecure"] or source.insecure
        return self.names.pull(source._replace(insecure=insecure), self.params["stall_seconds"])

    def create(self) -> bool:
        before = self.names.digests(self.name.full)
        if any(
            version.is_created_as(source, self.system, self.parameters)
            for version in self.names.versions(self.name.full)
            for source in self.names.versions(self.source.full)
        ):
            return False
        if self.acts:
            self.names.create(
                self.name.spelling, self.source.spelling, self.parameters, system=self.system
            )
        return not self.acts or self.names.digests(self.name.full) != before

    def load(self) -> bool:
        before = self.runners()
        is_loaded = any(digest in self.names.digests(self.name.full) for digest, _context in before)
        if not self.acts:
            # Names that share weights share a runner, unless their contexts differ.
            wanted = self.parameters.get("num_ctx")
            fits = any(wanted in (None, context) for _digest, context in before)
            return not (fits or (is_loaded and not self.actions))
        if is_loaded:
            return False
        shown = self.names.api.call("/api/show", {"model": self.name.spelling}, 120)
        is_embedder = "embedding" in shown.get("capabilities", ())
        model = {"serve_as": self.name.spelling, "embedding": is_embedder}
        self.names.api.load(model, keep_alive=-1, timeout=LOAD_SECONDS)
        return self.runners() != before

    def runners(self) -> set[tuple[str, int | None]]:
        """The digest and context of each runner that keeps this model's weights loaded."""
        kept = filter(is_kept_loaded, self.names.running(self.name.full))
        return {(row["digest"], row.get("context_length")) for row in kept}

    def describe(self, name: TypedName | None = None) -> Facts:
        full = (name or self.name).full
        if full not in self.names:
            return {"state": "absent"}
        is_loaded = self.params["state"] == "loaded" and self.runners()
        found: Facts = {"state": "loaded" if is_loaded else "present"}
        for version in self.names.versions(full)[:1]:
            found |= {"system": version.system, "parameters": version.parameter_values()}
        return found | {"digest": self.names.all()[full]}

    def foresee(self, before: Facts) -> Facts:
        """For check mode, which cannot know a new digest, or what is in an absent source."""
        state = {"state": self.params["state"]}
        if self.params["state"] == "absent":
            return state
        if self.actions == [f"load {self.name.spelling}"]:
            return before | state
        source = self.describe(self.source)
        system = self.system or source.get("system", "")
        parameters = source.get("parameters", {}) | self.parameters
        return state | {"system": system, "parameters": parameters, "digest": "not known yet"}


def main() -> None:
    module = AnsibleModule(
        {
            "name": {"type": "str", "required": True},
            "state": {"choices": ["present", "absent", "loaded"], "default": "present"},
            "from": {"type": "str"},
            "system": {"type": "str"},
            "parameters": {"type": "dict"},
            "update": {"type": "bool", "default": False},
            "insecure": {"type": "bool", "default": False},
            "stall_seconds": {"type": "int", "default": 120},
            "url": {"default": "127.0.0.1:11434", "fallback": (env_fallback, ["OLLAMA_HOST"])},
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(**ModelTask(module).run())
    except HostError as error:
        module.fail_json(explain_request(error))


if __name__ == "__main__":
    main()
