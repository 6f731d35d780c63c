"""Plans, estimates and tables for a terminal. Import this only when there is one: rich is slow."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ollama_deploy.calculator.calculation import Calculation
from ollama_deploy.report import phrases
from ollama_deploy.report.estimate import estimate_heading, estimate_rows, fit_summary, speed_lines
from ollama_deploy.report.plain import Rows, table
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
        bar = _bar(model, model.required_bytes, model.usable_bytes, model.offloaded_bytes)
        _show_indented(console, choice, bar, *_legend(model), *usage)
    if plan.fits and plan.rejected:
        rows = [(item.candidate, item.reason) for item in plan.rejected]
        _show_spaced(console, ("Not chosen", "Because"), rows)
    if plan.fits:
        _show_spaced(console, ("Server variable", "Value"), list(plan.environment.items()))
        console.print("", *host_cache_lines(plan), sep="\n")
    _show_notes(console, plan.notes)
    if plan.refusal:
        console.print(f"\n{plan.refusal}", style="red")


def show_estimate(result: Calculation) -> None:
    console, estimate, speed = _console(), result.estimate, speed_lines(result)
    console.print(*estimate_heading(result), sep="\n", style="bold")
    _show_spaced(console, ("Part", "Size", "Exactly"), estimate_rows(estimate), right=(1, 2))
    console.print()
    if result.hardware and (fit := result.fit):
        console.print(phrases.hardware_summary(result.hardware))
        bar = _bar(estimate, fit.required_bytes, fit.usable_bytes, fit.offloaded_bytes)
        _show_indented(console, bar, *_legend(estimate), *phrases.usage_lines(fit), *speed)
        console.print(fit_summary(fit), style="green" if fit.fits else "red")
    else:
        bar = _bar(estimate, estimate.total_bytes, estimate.total_bytes)
        _show_indented(console, bar, *_legend(estimate), *speed)
    _show_notes(console, result.notes)


def show_table(headings: Sequence[str], rows: Rows, right: Collection[int] = ()) -> None:
    # Laid out by us, since rich folds or cuts a word that it has no room for.
    console = _console(soft_wrap=True)
    heading, *lines = table([headings, *rows], console.width, right)
    console.print(heading, style="bold")
    console.print("\n".join(lines))


def _bar(estimate: Estimate, required_bytes: int, usable_bytes: int, in_ram_bytes: int = 0) -> Text:
    """The usable memory from left to right. What does not fit is red."""
    parts, in_ram_bytes = {}, max(in_ram_bytes, estimate.total_bytes - required_bytes)
    for name, size_bytes in phrases.memory_parts(estimate):  # the weights come first
        parts[name] = max(size_bytes - in_ram_bytes, 0)
        in_ram_bytes -= size_bytes - parts[name]
    parts["other"] = required_bytes - sum(parts.values())
    parts["free"] = max(usable_bytes - required_bytes, 0)
    cells_per_byte = _BAR_CELLS / max(required_bytes, usable_bytes, 1)
    bar, drawn_bytes = Text(), 0
    for name, size_bytes in parts.items():
        drawn_bytes += size_bytes
        shade, style = _SWATCHES[name]
        bar.append(shade * (round(drawn_bytes * cells_per_byte) - len(bar)), style)
    if required_bytes > usable_bytes:
        bar.stylize("red", min(round(usable_bytes * cells_per_byte), _BAR_CELLS - 1))
    return bar


def _legend(estimate: Estimate) -> Iterator[Text]:
    """Four entries fit 80 columns."""
    entries = [
        Text.assemble(_SWATCHES[name], f" {name} {format_bytes(size_bytes)}")
        for name, size_bytes in phrases.memory_parts(estimate)
    ]
    return (Text("  ").join(entries[start : start + 4]) for start in range(0, len(entries), 4))


def _show_spaced(
    console: Console, headings: Sequence[str], rows: Rows, right: Collection[int] = ()
) -> None:
    console.print()
    show_table(headings, rows, right)


def _show_notes(console: Console, notes: Sequence[str]) -> None:
    for note in notes:
        console.print(Text.assemble(("Note: ", "yellow"), note))


def _show_indented(console: Console, *lines: Text | str) -> None:
    for line in lines:
        console.print(Padding(line, (0, 0, 0, 2), expand=False))
