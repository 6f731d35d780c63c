"""One model's plans on several machines, side by side."""

from collections.abc import Iterator, Sequence

from ollama_deploy.calculator.comparison import Compared, Comparison
from ollama_deploy.report.marks import legend, speed_cells
from ollama_deploy.units import GIB, format_tokens

HEADINGS = ("Preset", "GiB", "Needs", "Quant", "Context", "Slots", "Cache", "Tokens/s", "")
NUMBERS = (1, 2, 4, 5, 7)


def one_for_each_preset(rows: Sequence[Compared]) -> list[Compared]:
    """Several cards stand in for the one that was too small."""
    last = {row.preset.key: row for row in rows}
    return [row for row in rows if last[row.preset.key] is row]


def cells(row: Compared) -> tuple[str, ...]:
    (model,) = row.plan.models
    sizes = (f"{size / GIB:.1f}" for size in (model.usable_bytes, model.required_bytes))
    if not row.plan.fits:
        return (row.label, *sizes, "no fit", *[""] * 5)
    setting = (model.quant, format_tokens(model.context), str(model.parallel), model.kv_cache_type)
    return (row.label, *sizes, *setting, *speed_cells(model))


def footer(result: Comparison) -> Iterator[str]:
    fitting = [row for row in result.rows if row.plan.fits]
    yield from legend(row.plan.models[0] for row in fitting)
    if result.ram_would_help():
        yield "With --ram SIZE, a card that is too small keeps this model's experts in RAM."
    if not fitting:
        largest = result.rows[-1]
        yield f"It fits none of these. On {largest.label}: {result.refusal(largest)}"
        return
    yield f"The smallest that fits is {fitting[0].label}."
    whole = (row for row in fitting if row.cards == 1 and row.plan.models[0].offload == "none")
    if (alone := next(whole, fitting[0])) is not fitting[0]:
        yield f"The smallest that holds all of it on one device is {alone.label}."


def shared_notes(rows: Sequence[Compared]) -> list[str]:
    return [note for note in rows[-1].plan.notes if all(note in row.plan.notes for row in rows)]
