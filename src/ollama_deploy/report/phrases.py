"""Wording that the plain and the terminal reports share."""

from collections.abc import Iterable, Iterator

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


def notable(capabilities: Iterable[str]) -> list[str]:
    """That a model completes text goes without saying."""
    return [name for name in capabilities if name != "completion"]


def placement_summary(model: PlannedModel, hardware: Hardware) -> str | None:
    """A sentence for a model that is not wholly on the machine's GPU."""
    if model.device == "cpu" and hardware.gpus:
        return f"{model.name} runs on the CPU, and not on the GPU."
    return offload_summary(model.name, model, model)


def offload_summary(name: str, fit: Fit | PlannedModel, speed: Speed) -> str | None:
    if fit.offload == "none" or not fit.fits:
        return None
    rate = speed.tokens_per_second
    generates = f", and generates {rate_range(rate)} tokens/s" if rate else ""
    ram = format_bytes(fit.ram_bytes)
    return f"{name} keeps {fit.offload} in RAM: it needs {ram} of RAM{generates}."


def draft_summary(estimate: Estimate, speed: Speed) -> str | None:
    if not estimate.draft_tokens:
        return None
    gain = speed.draft_gain
    gains = f", which makes it {gain.low:.3g} to {gain.high:.3g} times as fast" if gain else ""
    return f"drafts {format_count(estimate.draft_tokens, 'token')} at a time{gains}"


def feature_lines(model: PlannedModel) -> Iterator[str]:
    if drafts := draft_summary(model, model):
        yield drafts
    if capabilities := notable(model.capabilities):
        yield f"capabilities: {', '.join(capabilities)}"


def memory_parts(estimate: Estimate) -> list[tuple[str, int]]:
    """The terms of the total that are not zero."""
    return [(name, size) for name, field in PARTS.items() if (size := getattr(estimate, field))]


def usage_lines(fit: Fit | PlannedModel, *, shared: bool = False) -> Iterator[str]:
    """How much of the machine is taken and, where it matters, of which card and of RAM."""
    share = f" ({fit.required_bytes / fit.usable_bytes:.0%})" if fit.usable_bytes else ""
    memory = "" if fit.gpu_bytes else " of RAM"
    company = " and the resident models" if shared else ""
    required, usable = format_bytes(fit.required_bytes), format_bytes(fit.usable_bytes)
    yield f"with safety margins{company}, {required} of {usable}{memory}{share}"
    if len(fit.gpu_bytes) > 1:
        used = [f"GPU {n} ({format_bytes(size)})" for n, size in enumerate(fit.gpu_bytes) if size]
        yield f"{'spread over' if len(used) > 1 else 'on one card:'} {', '.join(used)}"
    if fit.offload != "none":
        part = "the experts of " * (fit.offload == "experts")
        layers = format_count(fit.offloaded_layers, "layer")
        yield f"in RAM: {part}up to {layers}, {format_bytes(fit.offloaded_bytes)}"


def format_rate(rate: float) -> str:
    """
    >>> format_rate(131.6), format_rate(4.87), format_rate(0.551)
    ('132', '4.9', '0.55')
    """
    return f"{rate:.0f}" if rate >= 9.95 else f"{rate:.1f}" if rate >= 1 else f"{rate:.2g}"


def rate_range(rate: Rate, between: str = " to ") -> str:
    return f"{format_rate(rate.low)}{between}{format_rate(rate.high)}"


def speed_summary(speed: Speed) -> str | None:
    if (rate := speed.tokens_per_second) is None:
        return None
    caveat = f" ({speed.speed_caveat})" if speed.speed_caveat else ""
    return f"generates {rate_range(rate)} tokens/s, about {format_rate(rate.expected)}{caveat}"
