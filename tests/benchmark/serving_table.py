"""The serving case's results, as the table of docs/performance.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from tests.benchmark import tables
from tests.benchmark.workload import STEPS, Reply

DEFAULT, PLAIN, PRELOADED = SIDES = ("Default install", "Ours, plain", "Ours, `preload: true`")


@dataclass(frozen=True)
class Turn:
    """One server's part of a round."""

    side: str
    #: What the server chose, in words.
    setup: str
    threads: int
    #: By the name of the step.
    replies: Mapping[str, Sequence[Reply]]


def markdown(turns: Sequence[Turn]) -> list[str]:
    _require_same_work(turns)
    by_side = [[turn for turn in turns if turn.side == side] for side in SIDES]
    setups = [" or ".join(sorted({turn.setup for turn in side})) for side in by_side]
    rows = [["On a CPU", DEFAULT, PLAIN, "Gain", PRELOADED, "Gain"]]
    rows.append(["Runs as", *setups[:2], "", setups[2], ""])
    for name, step in STEPS.items():
        default, *ours = ([step.figure(turn.replies[name]) for turn in side] for side in by_side)
        digits = 0 if step.is_throughput else 2
        rows.append([name, _spread(default, digits)])
        for figures in ours:
            ratio = median(figures) / median(default)
            gain = ratio if step.is_throughput else 1 / ratio
            rows[-1] += [_spread(figures, digits), f"{gain:.1f}x"]
    return tables.markdown(rows)


def _spread(figures: Sequence[float], digits: int) -> str:
    return f"{median(figures):.{digits}f} ({min(figures):.{digits}f}-{max(figures):.{digits}f})"


def _require_same_work(turns: Sequence[Turn]) -> None:
    _require_same("threads", {(turn.side, turn.threads) for turn in turns})
    for name in STEPS:
        counts = {
            (turn.side, tuple((reply.prompt_tokens, reply.tokens) for reply in turn.replies[name]))
            for turn in turns
        }
        _require_same(f"tokens read and written for '{name}'", counts)


def _require_same(what: str, found: set[tuple[str, object]]) -> None:
    if len({value for _, value in found}) > 1:
        raise SystemExit(f"The servers compare only with the same {what}, but had {sorted(found)}.")
