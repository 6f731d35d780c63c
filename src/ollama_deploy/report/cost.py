"""A cost comparison as plain text, with a chart."""

from collections.abc import Iterator, Sequence

from ollama_deploy.calculator.cost import Costs
from ollama_deploy.report.phrases import format_rate
from ollama_deploy.report.plain import WIDTH, columns, wrapped

_BAR_CELLS = 40
_CHART_STEPS = (0.25, 0.5, 1, 1.5, 2)  # times the break-even volume


def cost_lines(costs: Costs, currency: str, notes: Sequence[str], width: int) -> list[str]:
    volume = _volume(costs.monthly_tokens)
    at_capacity = costs.monthly_tokens == costs.capacity_tokens
    lines = [
        f"At {format_rate(costs.tokens_per_second)} tokens/s, the machine can generate "
        f"{_volume(costs.capacity_tokens)} tokens a month.",
        f"Monthly cost of {volume} tokens{' (all that it can generate)' if at_capacity else ''}:",
        f"  self-hosted {_money(costs.self_hosted_monthly, currency)}: "
        f"{_money(costs.fixed_monthly, currency)} fixed, "
        f"plus {_money(costs.running_per_million, currency)} a million tokens",
        f"  API {_money(costs.api_monthly, currency)}: "
        f"{_money(costs.api_per_million, currency)} a million tokens",
    ]
    if not costs.within_capacity:
        lines.append(f"The machine could not generate {volume} tokens in a month.")
    lines += _break_even(costs)
    for bar_cells in range(_BAR_CELLS, 0, -1):
        chart = columns(list(_chart(costs, currency, bar_cells)), right=(0, 2))
        if max(map(len, chart)) <= width:
            break
    width = min(width, WIDTH)
    return [*wrapped(lines, (), width), "", *chart, *wrapped((), notes, width)]


def _break_even(costs: Costs) -> list[str]:
    if costs.break_even_tokens is None:
        return ["There is no break-even: the electricity alone costs at least as much as the API."]
    volume = f"The break-even is {_volume(costs.break_even_tokens)} tokens a month"
    if costs.break_even == "beyond_capacity":
        return [f"{volume}.", "The machine could not generate that much, so the API is cheaper."]
    share = costs.break_even_tokens / costs.capacity_tokens
    return [f"{volume}, {share:.1%} of its capacity.", "Above that, self-hosting is cheaper."]


def _chart(costs: Costs, currency: str, bar_cells: int) -> Iterator[tuple[str, ...]]:
    middle = costs.break_even_tokens or costs.capacity_tokens / _CHART_STEPS[-1]
    most = middle * _CHART_STEPS[-1]
    cells = bar_cells / max(costs.hosted_at(most), costs.api_at(most))
    for step in _CHART_STEPS:
        tokens = middle * step
        hosted, api = costs.hosted_at(tokens), costs.api_at(tokens)
        marks = ["break-even"] * (tokens == costs.break_even_tokens)
        marks += ["beyond capacity"] * (tokens > costs.capacity_tokens)
        bar = f"{'#' * round(hosted * cells)} {', '.join(marks)}"
        yield _volume(tokens), "self-hosted", _money(hosted, currency), bar
        yield "", "API", _money(api, currency), "=" * round(api * cells)


def _volume(tokens: float) -> str:
    """
    >>> _volume(1.5e9), _volume(52_300_000), _volume(900)
    ('1.5B', '52.3M', '900')
    """
    for unit, name in ((10**12, "T"), (10**9, "B"), (10**6, "M")):
        if tokens >= unit:
            return f"{tokens / unit:.4g}{name}"
    return f"{tokens:,.0f}"


def _money(amount: float, currency: str) -> str:
    return f"{currency}{amount:,.{4 if 0 < amount < 0.1 else 2}f}"
