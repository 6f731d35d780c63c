"""An estimate as plain text."""

from collections.abc import Iterator

from ollama_deploy.calculator.calculation import Calculation
from ollama_deploy.calculator.colibri import Streaming
from ollama_deploy.report import phrases
from ollama_deploy.report.phrases import format_rate
from ollama_deploy.report.plain import columns, wrapped
from ollama_deploy.sizing.estimate import Estimate, Fit
from ollama_deploy.units import MIB, format_bytes, format_gb, format_tokens


def estimate_rows(estimate: Estimate) -> list[tuple[str, str, str]]:
    """In MiB as well, which is how the engine's log gives them."""
    return [
        (name, format_bytes(size), f"{size / MIB:,.2f} MiB")
        for name, size in (*phrases.memory_parts(estimate), ("total", estimate.total_bytes))
    ]


def estimate_heading(result: Calculation) -> Iterator[str]:
    estimate = result.estimate
    subject = f"{estimate.tag} ({estimate.quant}) under {result.engine.title}"
    yield f"{subject}: {phrases.setting_summary(estimate)}" if result.has_shape else subject
    if result.fit and (offload := phrases.offload_summary("It", result.fit, result.speed)):
        yield offload


def speed_lines(result: Calculation) -> Iterator[str]:
    drafts = phrases.draft_summary(result.estimate, result.speed)
    speed = phrases.speed_summary(result.speed)
    if speed and result.fit and not result.fit.fits:
        speed = f"on a machine like this with enough memory, it {speed}"
    return filter(None, (speed, drafts))


def estimate_lines(result: Calculation) -> list[str]:
    lines = list(estimate_heading(result))
    lines += [f"  {row}" for row in columns(estimate_rows(result.estimate), right=(1, 2))]
    if result.hardware and result.fit:
        lines.append(phrases.hardware_summary(result.hardware))
        lines += [f"  {line}" for line in phrases.usage_lines(result.fit)]
    lines += [f"  {line}" for line in speed_lines(result)]
    if result.fit:
        lines.append(fit_summary(result.fit))
    return wrapped(lines, result.notes)


def fit_summary(fit: Fit) -> str:
    verdict = "It fits." if fit.fits else f"It does not fit: {fit.refusal}."
    if fit.max_context is None:
        return verdict
    if not fit.max_context:
        return f"{verdict} A shorter context would not help."
    return f"{verdict} The longest context that fits is {format_tokens(fit.max_context)} tokens."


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
