"""A figure that was measured several times, and the figures in one timed request."""

import statistics
from collections.abc import Iterable, Mapping
from typing import Any, Self

from ollama_deploy.frozen import Frozen

FEWEST_TIMED_TOKENS = 8  # The speed of a shorter reply is mostly noise.


class Samples(Frozen):
    median: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        """None stands for a measurement that gave no figure.

        >>> Samples.of([3, None, 1, 8])
        Samples(median=3.0, low=1.0, high=8.0, count=3)
        """
        if not (known := [value for value in values if value is not None]):
            return None
        median = statistics.median(known)
        return cls(median=median, low=min(known), high=max(known), count=len(known))


def prompt_speed(timing: Mapping[str, Any]) -> float | None:
    """Tokens a second, from what the host's `Stopwatch.generate` returned."""
    return _speed(timing.get("prompt_eval_count", 0), timing.get("prompt_eval_duration", 0))


def generation_speed(timing: Mapping[str, Any]) -> float | None:
    """The first token comes of reading the prompt: Ollama counts it, but not its time."""
    tokens = timing.get("eval_count", 0)
    is_enough = tokens >= FEWEST_TIMED_TOKENS
    return _speed(tokens - 1, timing.get("eval_duration", 0)) if is_enough else None


def _speed(tokens: int, nanoseconds: int) -> float | None:
    return tokens / nanoseconds * 1e9 if tokens and nanoseconds else None
