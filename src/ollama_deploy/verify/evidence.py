"""What the host found when it looked at its server and questioned each model, typed."""

import math
from typing import Any, Literal

from pydantic import ConfigDict

from ollama_deploy.frozen import Frozen
from ollama_deploy.models.names import stored_name
from ollama_deploy.survey import Listener

NANOSECONDS = 1e9
FEWEST_TIMED_TOKENS = 4


def is_usable(vector: tuple[float, ...]) -> bool:
    return any(vector) and all(map(math.isfinite, vector))


class FromApi(Frozen):
    model_config = ConfigDict(extra="ignore")


class Running(FromApi):
    name: str = ""  # that it was loaded under; every name with the same weights shares the runner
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


class FillEvidence(Frozen):
    tokens: int = 0  # in the longest prompt that was answered
    reached: int = 0  # the most that the runner is known to have read, of a longer one too
    seconds: float = 0
    reply: Reply = Reply()
    second_reply: Reply | None = None  # to a shorter prompt, if it had no room to finish thinking
    vector: tuple[float, ...] = ()
    refusal: str | None = None  # of a prompt as too long
    error: str | None = None
    log: tuple[str, ...] = ()  # of that error
    was_left_to_clients: bool = False


class RunnerEvidence(Frozen):
    """Where one runner has put its model."""

    running: Running | None = None  # None if a client has had it replaced since
    log: tuple[str, ...] | None = ()  # of its load alone; None if that cannot be told any more
    holds_gpu: bool = False  # it has a GPU's device open

    def was_loaded_as(self, serve_as: str) -> bool:
        """If not, its draft and device are those of another name that a client asked for."""
        name = self.running.name if self.running else ""
        return not name or stored_name(name) == stored_name(serve_as)


class LoadedModel(RunnerEvidence):
    """One that had a runner already. `running` is None while it loads, or if it is not ours."""

    names: tuple[str, ...]  # ours that share its weights, if any
    pid: int = 0
    state: Literal["answering", "idle", "busy", "loading", "failing", "hung"]
    error: str | None = None


class ModelEvidence(RunnerEvidence):
    serve_as: str
    error: str | None = None
    load_seconds: float | None = None  # None if it was loaded already
    has_loaded: bool = False
    had_clients: bool = False
    was_left_to_clients: bool = False  # so it is not checked
    vector: tuple[float, ...] = ()
    replies: tuple[Reply, ...] = ()
    slot_replies: tuple[Reply, ...] = ()
    tool_reply: dict[str, Any] | None = None
    embedded_tokens: int = 0
    fill: FillEvidence | None = None

    @property
    def is_wholly_checked(self) -> bool:
        return not (self.was_left_to_clients or (self.fill and self.fill.was_left_to_clients))

    @property
    def depth(self) -> int | None:
        """The longest prompt whose reply was judged. The server's count includes a cached part."""
        counts = [self.embedded_tokens, *(reply.prompt_eval_count for reply in self.replies)]
        if self.fill and self.is_wholly_checked:
            counts.append(self.fill.tokens)
        return None if self.was_left_to_clients else max(counts) or None

    @property
    def speed_alone(self) -> float | None:
        """Tokens a second, from the first reply, if no client shared the runner."""
        if self.had_clients or not self.replies:
            return None
        tokens, duration = self.replies[0].eval_count, self.replies[0].eval_duration
        return (
            tokens * NANOSECONDS / duration if duration and tokens >= FEWEST_TIMED_TOKENS else None
        )


class Evidence(Frozen):
    pid: int
    version: str | None
    listeners: tuple[Listener, ...]
    environment: dict[str, str | None]  # None where it may be a secret
    api_error: str | None = None  # from listing its models
    unreadable: tuple[str, ...] = ()  # names
    loaded: tuple[LoadedModel, ...] = ()  # before anything was loaded for verification
    last_loads: dict[str, tuple[str, ...]] = {}  # by name, where nothing at all is loaded now
    preloaded: tuple[str, ...] = ()  # the names that the host has been told to keep loaded
    due_to_load: tuple[str, ...] = ()  # those of them for which no client's model is in the way
    differing: tuple[str, ...] = ()  # planned variables that the host found not to be the same text
    firewall: dict[str, tuple[str, ...]] = {}  # the lines of each of our tables, by its name
    start_log: tuple[str, ...] = ()
    available_ram_bytes: int = 0  # as the host reports it, once the models have been checked
    oom_kills: tuple[str, ...] = ()  # the kernel's line on each, while the models were checked
    hung_tasks: tuple[str, ...] = ()
    models: tuple[ModelEvidence, ...] = ()
    still_loaded: tuple[str, ...] = ()
