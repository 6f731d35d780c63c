"""What the user asks for one model. None, or an empty tuple, leaves a choice to the planner."""

from ollama_deploy.frozen import Frozen


class ModelRequest(Frozen):
    name: str
    quant: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    context: int | None = None
    min_context: int | None = None
    serve_as: str | None = None
    resident: bool = False
