"""Plans for one model on several machines, side by side."""

from collections.abc import Sequence

from ollama_deploy.calculator.comparison import PresetPlan, smallest_that_fits
from ollama_deploy.report.phrases import rate_range
from ollama_deploy.report.plain import wrapped
from ollama_deploy.units import format_bytes, format_tokens

HEADINGS = ("Preset", "Usable", "Needs", "Quant", "Context", "Slots", "Cache", "Tokens/s")
NUMBER_COLUMNS = (1, 2, 4, 5, 7)


def comparison_row(entry: PresetPlan) -> tuple[str, ...]:
    (model,) = entry.plan.models
    sizes = (format_bytes(model.usable_bytes), format_bytes(model.required_bytes))
    setting = (model.quant, format_tokens(model.context), str(model.parallel), model.kv_cache_type)
    rate, mark = model.tokens_per_second, " " if model.speed_calibrated else "*"
    speed = rate_range(rate, "-") + mark if rate else ""
    return (entry.preset, *sizes, *(setting if entry.plan.fits else ("no fit", "", "", "")), speed)


def comparison_footer(entries: Sequence[PresetPlan]) -> list[str]:
    lines = []
    if any(entry.plan.models[0].speed_caveat for entry in entries):
        lines.append("* uncalibrated: the measurements do not cover this case.")
    if smallest := smallest_that_fits(entries):
        lines.append(f"The smallest that fits is {smallest.preset}.")
    else:
        lines.append(f"It fits none of these. On {entries[-1].preset}: {entries[-1].plan.refusal}")
    everywhere = [n for n in entries[0].plan.notes if all(n in e.plan.notes for e in entries)]
    return wrapped([*lines, *(f"Note: {note}" for note in everywhere)])
