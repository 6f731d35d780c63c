"""Plans for one model on several machines, side by side."""

from ollama_deploy.report.phrases import rate_range
from ollama_deploy.report.plain import wrapped
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.units import format_bytes, format_tokens

HEADINGS = ("Preset", "Usable", "Needs", "Quant", "Context", "Slots", "Cache", "Tokens/s")
NUMBER_COLUMNS = (1, 2, 4, 5, 7)


def comparison_row(preset: str, plan: Plan) -> tuple[str, ...]:
    (model,) = plan.models
    sizes = (format_bytes(model.usable_bytes), format_bytes(model.required_bytes))
    setting = (model.quant, format_tokens(model.context), str(model.parallel), model.kv_cache_type)
    rate, mark = model.tokens_per_second, " " if model.speed_calibrated else "*"
    speed = rate_range(rate, "-") + mark if rate else ""
    return (preset, *sizes, *(setting if plan.fits else ("no fit", "", "", "")), speed)


def comparison_footer(plans: dict[str, Plan], smallest: str | None) -> list[str]:
    """The plans are by preset, smallest machine first."""
    lines, largest = [], list(plans)[-1]
    if any(plan.models[0].speed_caveat for plan in plans.values()):
        lines.append("* uncalibrated: the speed estimate has no measurements of such a case.")
    if smallest:
        lines.append(f"The smallest that fits is {smallest}.")
    else:
        lines.append(f"It fits none of these. On {largest}: {plans[largest].refusal}")
    notes = (n for n in plans[largest].notes if all(n in plan.notes for plan in plans.values()))
    return wrapped(lines, notes)
