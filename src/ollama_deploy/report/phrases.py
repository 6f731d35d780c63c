"""Wording that the plain and the terminal reports share."""

from collections.abc import Iterator

from ollama_deploy.sizing.estimate import PARTS, Estimate, Fit
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.sizing.speed import Rate, Speed
from ollama_deploy.units import format_bytes, format_count, format_tokens


def hardware_summary(hardware: Hardware) -> str:
    backend = "" if hardware.backend == "cpu" else f" ({hardware.backend})"
    return f"{hardware.name}{backend}: {format_bytes(hardware.usable_bytes)} usable"


def setting_summary(estimate: Estimate) -> str:
    return (
        f"{format_tokens(estimate.context)} tokens x {format_count(estimate.parallel, 'slot')}, "
        f"{estimate.kv_cache_type} cache, batch {estimate.batch}"
    )


def memory_parts(estimate: Estimate) -> list[tuple[str, int]]:
    """The terms of the total that are not zero."""
    return [(name, size) for name, field in PARTS.items() if (size := getattr(estimate, field))]


def usage_lines(fit: Fit | PlannedModel, *, shared: bool = False) -> Iterator[str]:
    """How much of the machine is taken and, if it has several cards, of which."""
    share = f" ({fit.required_bytes / fit.usable_bytes:.0%})" if fit.usable_bytes else ""
    company = " and the resident models" if shared else ""
    required, usable = format_bytes(fit.required_bytes), format_bytes(fit.usable_bytes)
    yield f"with safety margins{company}, {required} of {usable}{share}"
    if len(fit.gpu_bytes) > 1:
        used = [f"GPU {n} ({format_bytes(size)})" for n, size in enumerate(fit.gpu_bytes) if size]
        yield f"{'spread over' if len(used) > 1 else 'on one card:'} {', '.join(used)}"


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
