"""A Colibri estimate as plain text."""

from ollama_deploy.calculator.colibri import Streaming
from ollama_deploy.report.phrases import format_rate
from ollama_deploy.report.plain import wrapped
from ollama_deploy.units import format_gb


def streaming_lines(result: Streaming) -> list[str]:
    lines = [
        f"{result.model} under Colibri, with its experts streamed from disk",
        f"  RAM: {format_gb(result.required_bytes)} needed, of {format_gb(result.usable_bytes)}",
        f"  disk: {format_gb(result.weights_bytes)} needed, of {format_gb(result.disk_free_bytes)}",
    ]
    if result.cold_ceiling_tokens_per_second and result.expert_bytes_per_token:
        lines.append(
            f"  at most {format_rate(result.cold_ceiling_tokens_per_second)} tokens/s, reading "
            f"{format_gb(result.expert_bytes_per_token)} for each token at {result.ssd_gb_s:g} GB/s"
        )
    lines.append("It fits." if result.fits else f"It does not fit: {result.refusal}.")
    return wrapped(lines, result.notes)
