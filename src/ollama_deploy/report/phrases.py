"""Wording that the plain and the terminal reports share."""

from ollama_deploy.sizing.estimate import Estimate, Fit
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import HostCaches, PlannedModel
from ollama_deploy.sizing.speed import Rate, Speed
from ollama_deploy.units import format_bytes, format_count, format_tokens

NO_PLAN = "No plan fits. This is the least that the request allows:"


def hardware_summary(hardware: Hardware) -> str:
    backend = "" if hardware.backend == "cpu" else f" ({hardware.backend})"
    return f"{hardware.name}{backend}: {format_bytes(hardware.usable_bytes)} usable"


def setting_summary(estimate: Estimate) -> str:
    return (
        f"{format_tokens(estimate.context)} tokens x {format_count(estimate.parallel, 'slot')}, "
        f"{estimate.kv_cache_type} cache, batch {estimate.batch}"
    )


def serving_summary(model: PlannedModel) -> str:
    return f"served as {model.serve_as}{', resident' if model.resident else ''}"


def choice_summary(model: PlannedModel) -> str:
    source = f" from {model.tag}" if model.tag != model.name else ""
    return f"{model.quant}{source}: {setting_summary(model)}"


def fit_summary(fit: Fit) -> str:
    verdict = "It fits." if fit.fits else f"It does not fit: {fit.refusal}."
    if fit.max_context is None:
        return verdict
    if not fit.max_context:
        return f"{verdict} No context is short enough."
    return f"{verdict} The longest context that fits is {format_tokens(fit.max_context)} tokens."


def memory_parts(estimate: Estimate) -> list[tuple[str, int]]:
    """The terms of the total that are not zero."""
    parts = [
        ("weights", estimate.weights_bytes),
        ("cache", estimate.kv_cache_bytes),
        ("state", estimate.recurrent_state_bytes),
        ("compute", estimate.compute_bytes),
        ("draft", estimate.draft_bytes),
    ]
    return [(name, size) for name, size in parts if size]


def memory_summary(required_bytes: int, usable_bytes: int, *, shared: bool = False) -> str:
    share = f" ({required_bytes / usable_bytes:.0%})" if usable_bytes else ""
    company = " and the other resident models" if shared else ""
    return (
        f"with margins{company}, {format_bytes(required_bytes)} of "
        f"{format_bytes(usable_bytes)}{share}"
    )


def format_rate(rate: float) -> str:
    """
    >>> format_rate(131.6), format_rate(4.87), format_rate(0.551)
    ('132', '4.9', '0.55')
    """
    return f"{rate:.0f}" if rate >= 10 else f"{rate:.1f}" if rate >= 1 else f"{rate:.2g}"


def rate_range(rate: Rate, between: str = " to ") -> str:
    return f"{format_rate(rate.low)}{between}{format_rate(rate.high)}"


def speed_summary(speed: Speed) -> str | None:
    if (rate := speed.tokens_per_second) is None:
        return None
    caveat = f" ({speed.speed_caveat})" if speed.speed_caveat else ""
    return f"generates {rate_range(rate)} tokens/s, about {format_rate(rate.expected)}{caveat}"


def spread_summary(gpu_bytes: tuple[int, ...]) -> str | None:
    """Which cards are used, on a machine that has several."""
    if len(gpu_bytes) < 2:
        return None
    used = [f"GPU {card} {format_bytes(size)}" for card, size in enumerate(gpu_bytes) if size]
    return f"{'spread over' if len(used) > 1 else 'on one card:'} {', '.join(used)}"


def host_caches_summary(caches: HostCaches) -> str:
    return f"Prompt caches and checkpoints may grow to {format_bytes(caches.budget_bytes)} of RAM."
