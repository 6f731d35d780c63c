"""What the host found when it loaded each model and questioned it, typed."""

from pydantic import ConfigDict

from ollama_deploy.frozen import Frozen
from ollama_deploy.survey import Listener


class FromApi(Frozen):
    model_config = ConfigDict(extra="ignore")


class Running(FromApi):
    size: int
    size_vram: int = 0
    context_length: int | None = None


class Reply(FromApi):
    response: str = ""
    thinking: str = ""
    prompt_eval_count: int = 0
    prompt_eval_duration: int = 0  # nanoseconds
    eval_count: int = 0
    eval_duration: int = 0

    @property
    def text(self) -> str:
        return " ".join(f"{self.response} {self.thinking}".split())


class ModelEvidence(Frozen):
    serve_as: str
    error: str | None = None
    load_seconds: float = 0
    running: Running | None = None
    vector: tuple[float, ...] = ()
    replies: tuple[Reply, ...] = ()
    log: tuple[str, ...] = ()


class Evidence(Frozen):
    pid: int
    version: str | None
    listeners: tuple[Listener, ...]
    environment: dict[str, str | None]  # None where it may be a secret
    start_log: tuple[str, ...] = ()
    hung_tasks: tuple[str, ...] = ()
    models: tuple[ModelEvidence, ...] = ()
    still_loaded: tuple[str, ...] = ()
