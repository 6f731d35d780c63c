"""Which samples to take of one model, within a time that is the same on any hardware.

The basic points come first, with few repeats. Then all take turns, each getting what it can of its
repeats from a quarter of the time that is left.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ollama_deploy.samples import generation_speed, prompt_speed

Data = Mapping[str, Any]

DEPTHS = (128, 512, 2048, 8192, 32768, 131072)
SHORT_PROMPT_TOKENS = 32  # of each of several clients, and in place of a first depth that is slow
FEWEST_CLIENTS = 4  # so that a server with one slot shows its queue
TEXTS = 4  # that each client of an embedding model sends at once
_FULLEST = 0.9  # of the context, since a prompt's length is known only roughly
_FEWEST_REPLY_TOKENS = 16
_SAFE_REPLY_TOKENS = 24  # Ollama cuts off a reply, and its counts, at the 31st of one token
_REPLIES_IN_BUDGET = 50
_OVERRUN = 0.25  # of the time, rather than leave out a basic point
_LONGEST_ORDER_SECONDS = 15  # unless it is one sample; Ctrl-C waits for an order to end
_DISK_BYTES_PER_SECOND = 500e6  # a SATA SSD, for guessing whether there is time for a cold load
_REQUESTS_FOR_A_REPLY = 4
_UNKNOWN_SPEED = 10.0  # tokens a second


class Effort(NamedTuple):
    host_seconds: float
    model_seconds: float
    repeats: int
    reply_tokens: int  # at most


QUICK = Effort(host_seconds=48, model_seconds=48, repeats=3, reply_tokens=64)
FULL = Effort(host_seconds=1800, model_seconds=600, repeats=5, reply_tokens=128)


@dataclass(eq=False)
class Point:
    """One row of the report, with the host's samples of it."""

    kind: Literal["load", "depth", "clients"]
    size: int = 0  # the tokens of the prompt, or the number of clients
    samples: list[Data] = field(default_factory=list)

    @property
    def clean(self) -> list[Data]:
        return [sample for sample in self.samples if not sample["had_clients"]]

    @property
    def counted(self) -> list[Data]:
        """Those of which Ollama has counted every reply's tokens."""
        return [s for s in self.clean if all("prompt_eval_count" in r for r in s["replies"])]


class Schedule:
    def __init__(
        self, context: int, slots: int, size_bytes: int, effort: Effort, *, embedding: bool
    ) -> None:
        self._effort, self._size_bytes, self.embedding = effort, size_bytes, embedding
        self.reply_tokens = 0 if embedding else min(effort.reply_tokens, context // 4)
        self._deepest = int(context * _FULLEST) - self.reply_tokens
        self.load = Point("load")
        self.depths = [Point("depth", tokens) for tokens in _depths(self._deepest)]
        self.clients = [Point("clients", count) for count in _client_counts(slots)]

    def orders(self, seconds: float, clock: Callable[[], float]) -> Generator[Data, Data, None]:
        """Send each order's outcome back. A load and two small points are taken at any cost."""
        deadline = clock() + seconds
        self._from_disk = self._size_bytes / _DISK_BYTES_PER_SECOND < seconds / 3
        while not self.load.clean and (not self.load.samples or clock() < deadline):
            yield from self._take(self.load)
        if not self.load.clean:
            return
        self._fit_to(seconds)
        (shallow, *deeper), (one, *several, most) = self.depths, self.clients
        basics = [shallow, one, most, *deeper[:1]]
        for point in basics:
            cost, left = self._cost(point), deadline - clock()
            if point in (shallow, one) or cost < left + seconds * _OVERRUN:
                yield from self._take(point, left / 2 / len(basics))
        while shallow.clean and not self._good(shallow) and self._missing(shallow) > 0:
            yield from self._take(shallow)  # Its replies ended early, so they cost little.
        by_worth = [*several, *basics, *deeper[1:], self.load]
        while due := next(self._fitting(by_worth, left := deadline - clock()), None):
            yield from self._take(due, left / 4)
            by_worth.remove(due)
            by_worth.append(due)

    def _fitting(self, points: Iterable[Point], seconds: float) -> Iterator[Point]:
        return (one for one in points if self._missing(one) > 0 and self._cost(one) < seconds)

    def _take(self, point: Point, seconds: float = 0) -> Generator[Data, Data, None]:
        """As many of its missing samples as fit in that time, and at least one."""
        seconds = min(seconds, _LONGEST_ORDER_SECONDS)
        repeats = max(min(int(seconds / self._cost(point)), self._missing(point)), 1)
        order: dict[str, Any] = {"kind": point.kind, "repeats": repeats, "seconds": seconds}
        if point.kind == "load":
            order["from_disk"] = self._from_disk
        else:
            is_alone = point.kind == "depth"
            order |= {
                "prompt_tokens": self._prompt_tokens(point),
                "reply_tokens": self.reply_tokens,
                "clients": 1 if is_alone else point.size,
                "texts": 1 if is_alone else TEXTS,
                "tries": 1 if is_alone else _REQUESTS_FOR_A_REPLY,
            }
        point.samples += (yield order)["samples"]
        if len(point.counted) < len(point.clean):
            self.reply_tokens = min(self.reply_tokens, _SAFE_REPLY_TOKENS)

    def _prompt_tokens(self, point: Point) -> int:
        return point.size if point.kind == "depth" else min(SHORT_PROMPT_TOKENS, self._deepest)

    def _fit_to(self, seconds: float) -> None:
        """Slow hardware gets shorter replies, and a shorter first prompt."""
        affordable = int(seconds / _REPLIES_IN_BUDGET * self._generation_speed())
        self.reply_tokens = min(self.reply_tokens, max(affordable, _FEWEST_REPLY_TOKENS))
        is_slow = sum(map(self._cost, self.depths[:2])) > seconds / 3
        if is_slow and self.depths[0].size > SHORT_PROMPT_TOKENS:
            self.depths.insert(0, Point("depth", SHORT_PROMPT_TOKENS))

    def _good(self, point: Point) -> int:
        if point.kind == "depth" and not self.embedding:
            return sum(bool(generation_speed(sample["replies"][0])) for sample in point.counted)
        return len(point.counted)

    def _missing(self, point: Point) -> int:
        """A sample that gave no speed is taken again, but not for ever."""
        repeats = self._effort.repeats
        return min(repeats - self._good(point), 2 * repeats - len(point.samples))

    def _cost(self, point: Point) -> float:
        """Of one more sample, in seconds."""
        if point.clean:
            last = point.clean[-1]
            warm_up = last["replies"][0]["seconds"] if point.kind == "load" else 0
            return max(float(last["seconds"] + warm_up), 0.01)
        tokens = self._prompt_tokens(point)
        seconds = tokens * self._seconds_per_prompt_token(tokens)
        seconds += self.reply_tokens / self._generation_speed()
        if point.kind == "clients":  # as if they had to queue
            seconds *= point.size * (TEXTS if self.embedding else 1)
        return max(seconds, 0.01)

    def _replies(self) -> list[Data]:
        """The latest at each depth, or until there is one the warm-up. The deepest is last."""
        measured = [point.counted[-1] for point in self.depths if point.counted]
        return [sample["replies"][0] for sample in measured or self.load.counted[-1:]]

    def _generation_speed(self) -> float:
        """A rough figure, so even the warm-up's few tokens will do."""
        for reply in reversed([*(s["replies"][0] for s in self.load.clean), *self._replies()]):
            if reply.get("eval_count", 0) > 1 and reply.get("eval_duration"):
                return float((reply["eval_count"] - 1) / reply["eval_duration"] * 1e9)
        return _UNKNOWN_SPEED

    def _seconds_per_prompt_token(self, tokens: int) -> float:
        """Each token attends to those before it, so this grows in step with the prompt."""
        known = [
            (count, 1 / speed if (speed := prompt_speed(reply)) else reply["seconds"] / count)
            for reply in self._replies()
            if (count := reply["prompt_eval_count"])
        ]
        if not known:
            return 1 / _UNKNOWN_SPEED
        (near, near_cost), (far, far_cost) = known[-2:][0], known[-1]
        slope = max(far_cost - near_cost, 0) / max(far - near, 1)
        return float(far_cost + slope * max(tokens - far, 0)) * 1.1


def _depths(deepest: int) -> list[int]:
    """The same for every model, so that they compare, and then a nearly full context.

    >>> _depths(7244), _depths(2100), _depths(100)
    ([128, 512, 2048, 7244], [128, 512, 2048], [100])
    """
    fixed = [tokens for tokens in DEPTHS if tokens <= deepest]
    return fixed if fixed and deepest < 1.25 * fixed[-1] else [*fixed, deepest]


def _client_counts(slots: int) -> list[int]:
    """
    >>> _client_counts(1), _client_counts(6)
    ([1, 2, 4], [1, 2, 4, 6])
    """
    most = max(slots, FEWEST_CLIENTS)
    return sorted({most, *(2**power for power in range(most.bit_length()))})
