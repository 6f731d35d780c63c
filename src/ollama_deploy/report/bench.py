"""A benchmark's figures: the models side by side, and then two small tables for each."""

from collections.abc import Iterator, Mapping, Sequence

from ollama_deploy.bench.results import HostFigures, ModelFigures
from ollama_deploy.report.phrases import format_rate, rate_range
from ollama_deploy.report.plain import table, wrap
from ollama_deploy.samples import Samples
from ollama_deploy.units import format_count, format_tokens

Row = tuple[str, ...]

_BAR_CELLS = 10
_PAGE_CACHE = {
    "cold": "read from disk",
    "warm": "from the page cache, so a load after a boot takes longer",
    "mixed": "partly from the page cache, so a load after a boot may take longer",
}
_LEGEND = "Each figure is a median, with the range of its n samples."


def bench_lines(hosts: Mapping[str, HostFigures], width: int) -> list[str]:
    models = [(name, model) for name, host in hosts.items() for model in host.models]
    parts = []
    for embedding in (False, True):
        alike = [(host, m) for host, m in models if m.embedding == embedding and m.depths]
        parts += [[*_side_by_side(alike, width)]] if len(alike) > 1 else []
    for name, host in hosts.items():
        parts += [[*_model_lines(name, host, model, width)] for model in host.models]
        if host.problems:
            parts.append(
                [line for text in host.problems for line in _text(f"{name}: {text}", width)]
            )
    parts += [wrap(_LEGEND, width)] if any(model.load for _, model in models) else []
    return [line for part in parts for line in ("", *part)][1:]


def _side_by_side(models: Sequence[tuple[str, ModelFigures]], width: int) -> Iterator[str]:
    """At the shallowest depth that all have, if there is one, and likewise the most clients."""
    depths = set.intersection(*({row.depth for row in model.depths} for _, model in models))
    counts = set.intersection(*({row.clients for row in model.clients} for _, model in models))
    depth, count, embeds = min(depths, default=0), max(counts, default=0), models[0][1].embedding
    rows, charted = [], []
    for host, model in models:
        row = next(row for row in model.depths if row.depth >= depth)
        total = next((r.total_tokens_per_second for r in model.clients if r.clients == count), None)
        figures = (
            model.load.seconds if model.load else None,
            row.first_token_seconds,
            row.prompt_tokens_per_second,
            row.tokens_per_second,
            total,
        )
        medians = (_number(figure.median) if figure else "-" for figure in figures)
        rows.append((f"{host} {model.name}", str(row.depth), *medians))
        charted.append(row.prompt_tokens_per_second if embeds else row.tokens_per_second)
    speeds = ("Vector s", "Embeds", "") if embeds else ("1st token s", "Prompt", "Generates")
    clients = format_count(count, "client") if count else ""
    headings = ("Side by side", "Depth", "Load s", *speeds, clients)
    yield from _charted(headings, rows, charted, width, indent="")


def _model_lines(name: str, host: HostFigures, model: ModelFigures, width: int) -> Iterator[str]:
    device = "CPU" if model.device == "cpu" else f"GPU ({host.backend})"
    setting = f"{format_tokens(model.context)} tokens x {format_count(model.parallel, 'slot')}"
    yield from _text(f"{name}: {model.name}, {setting}, Ollama {host.version}, {device}", width)
    if load := model.load:
        samples = f"{_cell(load.seconds)} s, n = {load.seconds.count}"
        yield from _text(f"  Loads in {samples}, {_PAGE_CACHE[load.page_cache]}.", width)
    if model.depths:
        yield from ("", *_depth_table(model, width))
    if model.clients:
        yield from ("", *_client_table(model, width))
    if notes := [*_left_out(model, host), *model.notes]:
        yield from ("", *(line for note in notes for line in _text(f"  {note}", width)))


def _depth_table(model: ModelFigures, width: int) -> list[str]:
    rows = [
        (
            str(row.depth),
            _cell(row.first_token_seconds),
            _cell(row.prompt_tokens_per_second),
            _cell(row.tokens_per_second),
            rate_range(rate, "-") if (rate := row.predicted_tokens_per_second) else "-",
            _count(row.tokens_per_second or row.prompt_tokens_per_second),
        )
        for row in model.depths
    ]
    if model.embedding:
        headings = ("Tokens", "Vector s", "Tokens/s", "", "", "n")
        return _charted(headings, rows, [r.prompt_tokens_per_second for r in model.depths], width)
    headings = ("Depth", "1st token s", "Prompt tok/s", "Generates tok/s", "Predicted", "n")
    return _charted(headings, rows, [row.tokens_per_second for row in model.depths], width)


def _client_table(model: ModelFigures, width: int) -> list[str]:
    rows = [
        (
            str(row.clients),
            _cell(row.first_token_seconds),
            _cell(row.texts_per_second),
            _cell(row.total_tokens_per_second),
            _count(row.total_tokens_per_second),
        )
        for row in model.clients
    ]
    headings = ("Clients", "Longest wait s", "Texts/s" * model.embedding, "Total tok/s", "n")
    return _charted(headings, rows, [row.total_tokens_per_second for row in model.clients], width)


def _charted(
    headings: Row,
    rows: Sequence[Row],
    charted: Sequence[Samples | None],
    width: int,
    indent: str = "  ",
) -> list[str]:
    """Without the columns that have no heading, and with a bar of each charted median."""
    kept = [[cell for cell, shown in zip(row, headings, strict=True) if shown] for row in rows]
    kept.insert(0, list(filter(None, headings)))
    medians = [figure.median if figure else 0 for figure in charted]
    figures = range(1, len(kept[0]))
    for cells in (_BAR_CELLS, _BAR_CELLS // 2):  # The chart gives way before the figures do.
        bars = ["", *(_bar(median, max(medians), cells) for median in medians)]
        with_bars = [[*row, bar] for row, bar in zip(kept, bars, strict=True)]
        lines = [indent + line for line in table(with_bars, width - len(indent), figures)]
        if max(map(len, lines)) <= width:
            break
    return lines


def _bar(value: float, longest: float, cells: int) -> str:
    """
    >>> _bar(10, 10, 4), _bar(4, 10, 4), _bar(0.01, 10, 4), _bar(0, 0, 4)
    ('████', '█▌', '▌', '')
    """
    whole, half = divmod(max(round(2 * cells * value / longest), 1), 2) if value else (0, 0)
    return "█" * whole + "▌" * half


def _left_out(model: ModelFigures, host: HostFigures) -> Iterator[str]:
    depths, counts = model.depths_left_out, model.clients_left_out
    parts = [f"prompts of {', '.join(map(str, depths))} tokens"] * bool(depths)
    parts += [f"{', '.join(map(str, counts))} clients"] * bool(counts)
    if parts:
        why = "" if host.problems or model.spoiled_samples else ", for lack of time"
        yield f"Left out{why}: {'; '.join(parts)}."


def _cell(figure: Samples | None) -> str:
    if figure is None:
        return "-"
    spread = f" ({_number(figure.low)}-{_number(figure.high)})" if figure.count > 1 else ""
    return _number(figure.median) + spread


def _number(value: float) -> str:
    """
    >>> _number(131.6), _number(0.551), _number(0.0312)
    ('132', '0.55', '0.03')
    """
    return format_rate(value) if value >= 1 else f"{value:.2f}" if value >= 0.01 else f"{value:.1g}"


def _count(figure: Samples | None) -> str:
    return str(figure.count if figure else 0)


def _text(text: str, width: int) -> list[str]:
    return [line for paragraph in text.splitlines() for line in wrap(paragraph, width, "    ")]
