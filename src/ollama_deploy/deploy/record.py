"""What a finished run leaves on the host. Every later release must be able to read it."""

import hashlib
import json
from typing import Literal

from ollama_deploy.frozen import Frozen
from ollama_deploy.sizing.request import Choices


class Record(Frozen):
    format: Literal[1] = 1
    inputs: str  # a digest of the request and the hardware; while it holds, so do the choices
    choices: Choices
    applied: str  # a digest of all that the run put in place
    version: str
    store: str
    store_mount_point: str


def digest(*parts: object) -> str:
    """Defaults are left out, so that a field added in a later release changes no digest."""
    text = json.dumps(parts, sort_keys=True, default=lambda v: v.model_dump(exclude_defaults=True))
    return hashlib.sha256(text.encode()).hexdigest()
