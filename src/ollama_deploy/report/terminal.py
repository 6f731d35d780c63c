"""Plans, estimates and tables for a terminal. Import this only when there is one: rich is slow."""

from collections.abc import Collection, Sequence
from functools import partial

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ollama_deploy.calculator.calculation import Calculation
from ollama_deploy.report import phrases
from ollama_deploy.report.estimate import estimate_heading, estimate_rows, fit_summary
from ollama_deploy.report.plan import host_cache_lines, model_lines, plan_heading
from ollama_deploy.sizing.estimate import Estimate
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.units import format_bytes

# Model names and paths are data: brackets and colons in them are not markup.
_console = partial(Console, markup=False, emoji=False, highlight=False)
_BAR_CELLS = 60
# Each part has a shade as well as a colour, for terminals that show none.
_SWATCHES = {
    "weights": ("█", "blue"),
    "cache": ("▓", "green"),
    "state": ("▞", "cyan"),
    "compute": ("▒", "yellow"),
    "draft": ("▚", "magenta"),
    "other": ("░", "white"),
    "free": ("·", "dim"),
}


def show_plan(plan: Plan, hardware: Hardware) -> None:
    console = _console()
    console.print(*plan_heading(plan, hardware), sep="\n")
    for model in plan.models:
        serving, choice, _, *usage = model_lines(plan, model)  # the bar stands for the sum
        console.print(Text.assemble("\n", (model.name, "bold"), ", ", serving))
        bar = _bar(model, model.required_bytes, model.usable_bytes)
        _show_indented(console, choice, bar, _legend(model), *usage)
    if plan.fits and plan.rejected:
        rows = [(item.candidate, item.reason) for item in plan.rejected]
        console.print(_table(("Not chosen", "Because"), rows))
    if plan.fits:
        variables = _table(("Server variable", "Value"), list(plan.environment.items()))
        console.print(variables, *host_cache_lines(plan))
    _show_notes(console, plan.notes)
    if plan.refusal:
        console.print(f"\n{plan.refusal}", style="red")


def show_estimate(result: Calculation) -> None:
    console, estimate, speed = _console(), result.estimate, phrases.speed_summary(result.speed)
    console.print(estimate_heading(result), style="bold")
    console.print(_table(("Part", "Size", "Exactly"), estimate_rows(estimate), right=(1, 2)))
    if result.hardware and (fit := result.fit):
        console.print(phrases.hardware_summary(result.hardware))
        bar = _bar(estimate, fit.required_bytes, fit.usable_bytes)
        _show_indented(console, bar, _legend(estimate), *phrases.usage_lines(fit), speed)
        console.print(fit_summary(fit), style="green" if fit.fits else "red")
    else:
        bar = _bar(estimate, estimate.total_bytes, estimate.total_bytes)
        _show_indented(console, bar, _legend(estimate), speed)
    _show_notes(console, result.notes)


def show_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int] = ()
) -> None:
    """The first column holds names to type, so the gaps and other columns give way first."""
    console, table = _console(), _table(headings, rows, right)
    table.show_edge, table.columns[0].no_wrap = False, True
    if console.measure(table).maximum >= console.width:
        table.padding = (0, 0, 0, 0)
    console.print(table)


def _table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int] = ()
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _bar(estimate: Estimate, required_bytes: int, usable_bytes: int) -> Text:
    """The usable memory from left to right. What does not fit is red."""
    parts = [
        *phrases.memory_parts(estimate),
        ("other", required_bytes - estimate.total_bytes),
        ("free", max(usable_bytes - required_bytes, 0)),
    ]
    cells_per_byte = _BAR_CELLS / max(required_bytes, usable_bytes, 1)
    bar, drawn_bytes = Text(), 0
    for name, size_bytes in parts:
        drawn_bytes += size_bytes
        shade, style = _SWATCHES[name]
        bar.append(shade * (round(drawn_bytes * cells_per_byte) - len(bar)), style)
    if required_bytes > usable_bytes:
        bar.stylize("red", min(round(usable_bytes * cells_per_byte), _BAR_CELLS - 1))
    return bar


def _legend(estimate: Estimate) -> Text:
    return Text("  ").join(
        Text.assemble(_SWATCHES[name], f" {name} {format_bytes(size_bytes)}")
        for name, size_bytes in phrases.memory_parts(estimate)
    )


def _show_notes(console: Console, notes: Sequence[str]) -> None:
    for note in notes:
        console.print(Text.assemble(("Note: ", "yellow"), note))


def _show_indented(console: Console, *lines: Text | str | None) -> None:
    for line in filter(None, lines):
        console.print(Padding(line, (0, 0, 0, 2), expand=False))
