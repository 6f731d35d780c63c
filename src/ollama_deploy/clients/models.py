"""The models of the deployed plan, as the running server has them."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from ollama_deploy.deploy import load_timeout
from ollama_deploy.deploy.environment import DEFAULT_KEEP_ALIVE_SECONDS
from ollama_deploy.deploy.record import Record
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.values import seconds_to_ollama
from ollama_deploy.models.names import stored_name
from ollama_deploy.sizing.request import ModelChoice

Data = Mapping[str, Any]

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


def offered_models(record: Record, serving: Data) -> Iterator[OfferedModel | str]:
    """In the plan's order. In place of a model that cannot be offered comes the reason."""
    choices, left = record.choices.models, dict(serving["served"])
    for index, choice in enumerate(choices):
        names = [name for name in left if _is_served_for(left[name], choice, serving)]
        if not names:
            yield f"{choice.name} is no longer served as it was deployed. Run site.yml."
            continue
        names.sort(key=lambda name: _likelihood(name, serving), reverse=True)
        twins = sum((c.tag, c.context) == (choice.tag, choice.context) for c in choices[index:])
        name = min(names[:twins], key=lambda name: _place_in_last_pass(name, serving))
        del left[name]
        yield _offered(name, choice, record, serving)


def _is_served_for(found: Data, choice: ModelChoice, serving: Data) -> bool:
    """The record does not say what a choice is served as. A name shares its tag's weights."""
    tag = stored_name(choice.tag)
    weights = serving["weights"].get(tag, ())
    is_from_tag = tag in found["parents"] or any(file in weights for file in found["weights"])
    return is_from_tag and found["parameters"].get("num_ctx") == choice.context


def _likelihood(name: str, serving: Data) -> tuple[bool, bool, datetime]:
    """That it is the present name of a model which an earlier plan served under another."""
    return (
        name in serving["last_passed"],  # which a reboot forgets
        name in serving["speeds"],  # which embedders lack
        _made_at(name, serving),
    )


def _place_in_last_pass(name: str, serving: Data) -> tuple[int, datetime]:
    """For one tag under several names. A run checks them, and makes them, in the plan's order."""
    return [*serving["last_passed"], name].index(name), _made_at(name, serving)


def _made_at(name: str, serving: Data) -> datetime:
    return datetime.fromisoformat(serving["served"][name]["modified_at"])


def _offered(name: str, choice: ModelChoice, record: Record, serving: Data) -> OfferedModel:
    found, timers = serving["served"][name], serving["timers"]
    reply_tokens = min(choice.context // 4, LONGEST_REPLY_TOKENS)
    if (own_limit := found["parameters"].get("num_predict", 0)) > 0:
        reply_tokens = min(reply_tokens, int(own_limit))  # A client's limit would replace it.
    keep_alive = seconds_to_ollama(timers["OLLAMA_KEEP_ALIVE"], DEFAULT_KEEP_ALIVE_SECONDS)
    is_held = keep_alive < 0 or name in serving["preloaded"]
    rate = serving["speeds"].get(name) or UNMEASURED_TOKENS_PER_SECOND
    on_gpu = record.backend and not (choice.on_cpu or choice.offloaded)
    prompt_rate = rate * (PROMPT_GAIN_ON_GPU if on_gpu else PROMPT_GAIN_IN_RAM)
    load_seconds = max(
        seconds_to_ollama(timers[load_timeout.NAME], load_timeout.DEFAULT_SECONDS),
        found["size_bytes"] / load_timeout.SLOWEST_BYTES_PER_SECOND,
    )
    request_seconds = choice.context / prompt_rate + reply_tokens / rate
    seconds = load_seconds + 2 * request_seconds  # Another request may be ahead in the queue.
    return OfferedModel(
        name=found["spelling"].removesuffix(":latest"),
        context=choice.context,
        capabilities=found["capabilities"],
        reply_tokens=reply_tokens,
        timeout_seconds=min(
            math.ceil(seconds / _STEP_SECONDS) * _STEP_SECONDS, load_timeout.LONGEST_WAIT_SECONDS
        ),
        keep_alive_seconds=FOREVER if is_held else math.ceil(keep_alive),
    )
