"""What the user asks for one model. None, or an empty tuple, leaves a choice to the planner."""

from typing import Literal

from ollama_deploy.frozen import Frozen
from ollama_deploy.models.names import default_serve_as

Device = Literal["auto", "gpu", "cpu"]
# What may stay in RAM beside a GPU. `auto` is the experts of a mixture of experts.
Offload = Literal["auto", "none", "layers"]


class ModelRequest(Frozen):
    name: str
    quant: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    context: int | None = None
    min_context: int | None = None
    serve_as: str | None = None
    resident: bool = False
    device: Device = "auto"
    offload: Offload = "auto"
    draft: int | None = None  # tokens that are drafted at a time; 0 is off

    @property
    def served_name(self) -> str:
        return self.serve_as or default_serve_as(self.name)
