"""Plans, estimates and tables for a terminal. Import this only when there is one: rich is slow."""

from collections.abc import Collection, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ollama_deploy.calculator.calculation import Calculation
from ollama_deploy.report import phrases
from ollama_deploy.report.estimate import estimate_heading, estimate_rows
from ollama_deploy.sizing.estimate import Estimate
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.units import format_bytes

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
    console.print(f"{phrases.hardware_summary(hardware)}, Ollama {plan.ollama_version}")
    if not plan.fits:
        console.print(phrases.NO_PLAN)
    for model in plan.models:
        console.print(
            Text.assemble("\n", (model.name, "bold"), ", ", phrases.serving_summary(model))
        )
        console.print(_indented(phrases.choice_summary(model)))
        console.print(_indented(_bar(model, model.required_bytes, model.usable_bytes)))
        console.print(_indented(_legend(model)))
        shared = plan.shares_memory(model)
        _show_usage(console, model.required_bytes, model.usable_bytes, model.gpu_bytes, shared)
        if speed := phrases.speed_summary(model):
            console.print(_indented(speed))
    if plan.fits and plan.rejected:
        rows = [(item.candidate, item.reason) for item in plan.rejected]
        console.print(_table(("Not chosen", "Because"), rows))
    if plan.fits:
        console.print(_table(("Server variable", "Value"), list(plan.environment.items())))
    if plan.fits and plan.host_caches:
        console.print(phrases.host_caches_summary(plan.host_caches))
    _show_notes(console, plan.notes)
    if plan.refusal:
        console.print(f"\n{plan.refusal}", style="red")


def show_estimate(result: Calculation) -> None:
    console, estimate, on = _console(), result.estimate, result.on
    console.print(estimate_heading(result), style="bold")
    console.print(_table(("Part", "Size", "Exactly"), estimate_rows(estimate), right=(1, 2)))
    if on:
        hardware, fit = on
        console.print(phrases.hardware_summary(hardware))
        console.print(_indented(_bar(estimate, fit.required_bytes, fit.usable_bytes)))
        console.print(_indented(_legend(estimate)))
        _show_usage(console, fit.required_bytes, fit.usable_bytes, fit.gpu_bytes, shared=False)
    else:
        console.print(_indented(_bar(estimate, estimate.total_bytes, estimate.total_bytes)))
        console.print(_indented(_legend(estimate)))
    if speed := phrases.speed_summary(result.speed):
        console.print(_indented(speed))
    if on:
        console.print(phrases.fit_summary(on[1]), style="green" if on[1].fits else "red")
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


def _console() -> Console:
    # Model names and paths are data: brackets and colons in them are not markup.
    return Console(markup=False, emoji=False, highlight=False)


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


def _show_usage(
    console: Console, required_bytes: int, usable_bytes: int, cards: tuple[int, ...], shared: bool
) -> None:
    console.print(_indented(phrases.memory_summary(required_bytes, usable_bytes, shared=shared)))
    if spread := phrases.spread_summary(cards):
        console.print(_indented(spread))


def _show_notes(console: Console, notes: Sequence[str]) -> None:
    for note in notes:
        console.print(Text.assemble(("Note: ", "yellow"), note))


def _indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)
