"""The models of the deployed plan, as the running server has them."""

import math
from collections.abc import Mapping, Sequence

from pydantic import Field

from ollama_deploy.deploy import load_timeout
from ollama_deploy.deploy.as_served import (
    Data,
    ServedName,
    keep_alive_in_force,
    longest_load_seconds,
)
from ollama_deploy.deploy.record import Record
from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway.pools import Pool, PoolSeat
from ollama_deploy.models.names import stored_name
from ollama_deploy.sizing.request import ModelChoice

FOREVER = -1
LONGEST_REPLY_TOKENS = 32000  # what OpenCode and Claude Code ask for if they are not told
# Allowances and not predictions. A prompt is read faster than a reply is written, and with its
# weights on a GPU far faster, but both slow down as the context fills.
PROMPT_GAIN_IN_RAM, PROMPT_GAIN_ON_GPU = 2, 5
UNMEASURED_TOKENS_PER_SECOND = 10
_STEP_SECONDS = 900


class OfferedModel(Frozen):
    name: str  # the served one
    context: int
    capabilities: tuple[str, ...]
    reply_tokens: int  # the part of the context that a client should keep for a reply
    timeout_seconds: int
    # What the server does unless a request says otherwise. None if a gateway's hosts may differ.
    keep_alive_seconds: int | None
    is_uniform: bool = Field(True, exclude=True)  # every host has this context and keep-alive

    @property
    def listed_name(self) -> str:
        """As the server lists it, which is always with a tag."""
        return self.name if ":" in self.name.rpartition("/")[2] else f"{self.name}:latest"

    @property
    def chats(self) -> bool:
        return "completion" in self.capabilities and not self.embeds

    @property
    def embeds(self) -> bool:
        return "embedding" in self.capabilities


def offered_model(
    choice: ModelChoice, served: ServedName, record: Record, serving: Data
) -> OfferedModel:
    reply_tokens = _reply_tokens(choice.context)
    if (own_limit := served.parameters.get("num_predict", 0)) > 0:
        reply_tokens = min(reply_tokens, int(own_limit))  # A client's limit would replace it.
    keep_alive = keep_alive_in_force(serving)
    is_held = keep_alive < 0 or served.stored in serving["preloaded"]
    rate = serving["speeds"].get(served.stored) or UNMEASURED_TOKENS_PER_SECOND
    on_gpu = record.backend and not (choice.on_cpu or choice.offloaded)
    read_tokens = choice.context / (PROMPT_GAIN_ON_GPU if on_gpu else PROMPT_GAIN_IN_RAM)
    load_seconds = longest_load_seconds(served, serving)
    return OfferedModel(
        name=served.spelling.removesuffix(":latest"),
        context=choice.context,
        capabilities=served.capabilities,
        reply_tokens=reply_tokens,
        timeout_seconds=_timeout_seconds(load_seconds, (read_tokens + reply_tokens) / rate),
        keep_alive_seconds=FOREVER if is_held else math.ceil(keep_alive),
    )


def pooled_model(pool: Pool, own: Mapping[str, Sequence[OfferedModel]]) -> OfferedModel:
    """What holds on whichever host a gateway picks. `own` has the hosts that could be read."""
    each = [_on_seat(seat, own.get(seat.member.host, ())) for seat in pool.seats]
    keep_alive, *others = {model.keep_alive_seconds for model in each}
    keep_alive = None if others else keep_alive
    return OfferedModel(
        name=pool.name.removesuffix(":latest"),
        context=pool.context,
        capabilities=pool.capabilities,
        reply_tokens=min(model.reply_tokens for model in each),
        timeout_seconds=max(model.timeout_seconds for model in each),
        keep_alive_seconds=keep_alive,
        is_uniform=keep_alive is not None and {model.context for model in each} == {pool.context},
    )


def _on_seat(seat: PoolSeat, own: Sequence[OfferedModel]) -> OfferedModel:
    """The gateway's roster has no speeds, so a host that was not read is taken to be slow."""
    name, context = seat.model.name, seat.model.context
    if found := next((m for m in own if stored_name(m.name) == stored_name(name)), None):
        return found
    tokens = context / PROMPT_GAIN_IN_RAM + _reply_tokens(context)
    request_seconds = tokens / UNMEASURED_TOKENS_PER_SECOND
    return OfferedModel(
        name=name,
        context=context,
        capabilities=seat.model.capabilities,
        reply_tokens=_reply_tokens(context),
        timeout_seconds=_timeout_seconds(seat.model.load_seconds, request_seconds),
        keep_alive_seconds=None,
    )


def _reply_tokens(context: int) -> int:
    return min(context // 4, LONGEST_REPLY_TOKENS)


def _timeout_seconds(load_seconds: float, request_seconds: float) -> int:
    """Another request may be ahead in the queue."""
    steps = math.ceil((load_seconds + 2 * request_seconds) / _STEP_SECONDS)
    return min(steps * _STEP_SECONDS, load_timeout.LONGEST_WAIT_SECONDS)
