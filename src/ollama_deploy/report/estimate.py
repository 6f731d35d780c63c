"""An estimate as plain text."""

from ollama_deploy.calculator.calculation import Calculation
from ollama_deploy.report.phrases import (
    fit_summary,
    hardware_summary,
    memory_parts,
    memory_summary,
    setting_summary,
    speed_summary,
    spread_summary,
)
from ollama_deploy.report.plain import columns, wrapped
from ollama_deploy.sizing.estimate import Estimate
from ollama_deploy.units import MIB, format_bytes


def estimate_rows(estimate: Estimate) -> list[tuple[str, str, str]]:
    """In MiB as well, which is how the engine's log gives them."""
    return [
        (name, format_bytes(size), f"{size / MIB:,.2f} MiB")
        for name, size in (*memory_parts(estimate), ("total", estimate.total_bytes))
    ]


def estimate_heading(result: Calculation) -> str:
    estimate = result.estimate
    subject = f"{estimate.tag} ({estimate.quant}) under {result.engine.title}"
    return f"{subject}: {setting_summary(estimate)}" if result.has_shape else subject


def estimate_lines(result: Calculation) -> list[str]:
    lines = [estimate_heading(result)]
    lines += [f"  {row}" for row in columns(estimate_rows(result.estimate), right=(1, 2))]
    if result.on:
        hardware, fit = result.on
        lines.append(hardware_summary(hardware))
        lines.append(f"  {memory_summary(fit.required_bytes, fit.usable_bytes)}")
        if cards := spread_summary(fit.gpu_bytes):
            lines.append(f"  {cards}")
    if speed := speed_summary(result.speed):
        lines.append(f"  {speed}")
    if result.on:
        lines.append(fit_summary(result.on[1]))
    return wrapped([*lines, *(f"Note: {note}" for note in result.notes)])
