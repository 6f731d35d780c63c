"""The models of the deployed plan, as the running server has them."""

import math

from ollama_deploy.deploy import load_timeout
from ollama_deploy.deploy.as_served import (
    Data,
    ServedName,
    keep_alive_in_force,
    longest_load_seconds,
)
from ollama_deploy.deploy.record import Record
from ollama_deploy.frozen import Frozen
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
    keep_alive_seconds: int  # what the server does unless a request says otherwise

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
    reply_tokens = min(choice.context // 4, LONGEST_REPLY_TOKENS)
    if (own_limit := served.parameters.get("num_predict", 0)) > 0:
        reply_tokens = min(reply_tokens, int(own_limit))  # A client's limit would replace it.
    keep_alive = keep_alive_in_force(serving)
    is_held = keep_alive < 0 or served.stored in serving["preloaded"]
    rate = serving["speeds"].get(served.stored) or UNMEASURED_TOKENS_PER_SECOND
    on_gpu = record.backend and not (choice.on_cpu or choice.offloaded)
    prompt_rate = rate * (PROMPT_GAIN_ON_GPU if on_gpu else PROMPT_GAIN_IN_RAM)
    request_seconds = choice.context / prompt_rate + reply_tokens / rate
    # Another request may be ahead in the queue.
    seconds = longest_load_seconds(served, serving) + 2 * request_seconds
    return OfferedModel(
        name=served.spelling.removesuffix(":latest"),
        context=choice.context,
        capabilities=served.capabilities,
        reply_tokens=reply_tokens,
        timeout_seconds=min(
            math.ceil(seconds / _STEP_SECONDS) * _STEP_SECONDS, load_timeout.LONGEST_WAIT_SECONDS
        ),
        keep_alive_seconds=FOREVER if is_held else math.ceil(keep_alive),
    )
