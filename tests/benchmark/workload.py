"""What the serving case asks of each server, and the figures that it takes from the replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

KEEP_ALIVE_SECONDS = 4  # A busy server has taken over 2 s to get from one request to the next.
IDLE_SECONDS = KEEP_ALIVE_SECONDS + 1
SETTLE_SECONDS = 5
TOKENS = 64

# The model goes on with this for ever, so every reply is as long as was asked.
_LOG = " kept a log. " + "".join(f"On day {day} the ship sailed on. " for day in (1, 2, 3))


class Reply(NamedTuple):
    sent_at: float
    first_token_at: float
    ended_at: float
    prompt_tokens: int
    tokens: int


@dataclass(frozen=True)
class Step:
    pause_seconds: float
    tokens: int
    prompts: tuple[str, ...]

    @property
    def is_throughput(self) -> bool:
        return self.tokens > 1

    def figure(self, replies: Sequence[Reply]) -> float:
        """Tokens a second from the first request to the last reply, or seconds to the first."""
        began = min(reply.sent_at for reply in replies)
        if not self.is_throughput:
            return min(reply.first_token_at for reply in replies) - began
        ended = max(reply.ended_at for reply in replies)
        return sum(reply.tokens for reply in replies) / (ended - began)


def _step(pause_seconds: float, tokens: int, *first_words: str) -> Step:
    """A prompt cache needs a common beginning, so each prompt has a first word of its own."""
    return Step(pause_seconds, tokens, tuple(f"{word}{_LOG}On day" for word in first_words))


#: Each begins with a reboot.
BOOTS = (
    {"First token after a reboot, asked at once, s": _step(0, 1, "Anna")},
    {
        f"The same, asked {SETTLE_SECONDS} s later, s": _step(SETTLE_SECONDS, 1, "Ben"),
        "Four clients, total tokens/s": _step(0, TOKENS, "Clara", "David", "Emma", "Frank"),
        "One client, tokens/s": _step(0, TOKENS, "Grace"),
        "First token after idling, s": _step(IDLE_SECONDS, 1, "Henry"),
    },
)
STEPS = {name: step for steps in BOOTS for name, step in steps.items()}
