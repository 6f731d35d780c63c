"""What a finished run leaves on the host. Every later release must be able to read it."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from pydantic import ConfigDict, SerializerFunctionWrapHandler, ValidationError, model_serializer

from ollama_deploy.frozen import Frozen
from ollama_deploy.sizing.hardware import Backend, Ceiling, Hardware
from ollama_deploy.sizing.request import Choices, PlanRequest
from ollama_deploy.survey import Survey

# Format 1 leaves this release out of the digest. It was the default then, and stays so here.
_IMPLIED_VERSION = "0.40.16"


class Record(Frozen):
    model_config = ConfigDict(extra="ignore")  # A later release may have added keys.

    inputs: str  # a digest of the request and the hardware; while it matches, the choices are kept
    choices: Choices
    applied: str  # the fingerprint of all that the run put in place
    version: str
    store: str
    store_mount_point: str
    backend: Backend | None = None  # None for the CPU, and in a record of 0.1.0
    platform: str | None = None  # None where the backend implies it
    ceiling: Ceiling | None = None  # None unless a plan has overflowed

    @model_serializer(mode="wrap")
    def _without_idle_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Keys added since 0.1.0 are stored only where they matter, so its records stay valid."""
        stored: dict[str, Any] = dump(self)
        for key in ("backend", "platform", "ceiling"):
            if getattr(self, key) is None:
                stored.pop(key, None)
        if self.choices.max_loaded is None:
            stored.get("choices", {}).pop("max_loaded", None)
        if "choices" in stored:
            models = self.choices.models
            stored["choices"]["models"] = [m.model_dump(exclude_defaults=True) for m in models]
        return stored


def read_record(survey: Survey) -> Record | None:
    """The host has checked its format. Choices that cannot be read are made afresh."""
    with suppress(ValidationError):
        return Record.model_validate(survey.record)
    return None


def models_on_cpu(survey: Survey) -> tuple[str, ...]:
    record = read_record(survey)
    return tuple(model.name for model in record.choices.models if model.on_cpu) if record else ()


def inputs_digest(request: PlanRequest, hardware: Hardware) -> str:
    """Any change to what goes in makes every deployed host plan again, so tests pin its values."""
    asked = request.model_dump(exclude_defaults=True, exclude={"ollama_version"})
    if request.ollama_version != _IMPLIED_VERSION:
        asked["ollama_version"] = request.ollama_version
    return digest(asked, _machine(hardware), *filter(None, [hardware.ceiling]))


def machine_digest(hardware: Hardware) -> str:
    return digest(_machine(hardware))[:16]


def _machine(hardware: Hardware) -> list[object]:
    """Other programs' memory is left out, and sizes are rounded: MemTotal shifts with a kernel."""
    ram_bytes = hardware.ram_cap_bytes or hardware.ram_bytes
    sizes = [ram_bytes, *(gpu.total_bytes for gpu in hardware.gpus)]
    limit = hardware.load_limit.max_bytes if hardware.load_limit else None
    names = [gpu.name for gpu in hardware.gpus]
    return [hardware.backend, limit, [f"{size:.2g}" for size in sizes], *names]


def digest(*parts: object) -> str:
    """Defaults are left out, so that a field added in a later release changes no digest."""
    text = json.dumps(parts, sort_keys=True, default=lambda v: v.model_dump(exclude_defaults=True))
    return hashlib.sha256(text.encode()).hexdigest()
