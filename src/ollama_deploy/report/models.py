"""The catalogue as a table, and the plans of its models on one machine."""

from collections.abc import Iterator, Sequence

from ollama_deploy.calculator.shortlist import Listed
from ollama_deploy.report.marks import legend, speed_cells
from ollama_deploy.report.phrases import hardware_summary, notable
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.units import format_bytes, format_count, format_tokens

CATALOGUE_HEADINGS = ("Model", "Params", "Quant", "Size", "Context", "Capabilities")
CATALOGUE_NUMBERS = (1, 3, 4)
PLAN_HEADINGS = ("Model", "Quant", "Context", "Tokens/s", "", "Capabilities")
PLAN_NUMBERS = (2, 3)
_NO_MATCH = "No model of the catalogue has all that is asked for. Drop a filter."


def catalogue_fields(model: Listed) -> dict[str, object]:
    variant = model.variant
    return {
        "name": model.description.name,
        "tag": variant.tag,
        "parameters": model.parameters,
        "quant": variant.quant,
        "size_bytes": variant.file_bytes + variant.projector_bytes,
        "context": model.trained_context,
        "capabilities": variant.capabilities,
    }


def catalogue_cells(model: Listed) -> tuple[str, ...]:
    variant = model.variant
    return (
        model.description.name,
        _parameters(model.parameters),
        variant.quant,
        format_bytes(variant.file_bytes + variant.projector_bytes),
        format_tokens(model.trained_context) if model.trained_context else "",
        " ".join(notable(variant.capabilities)),
    )


def catalogue_footer(count: int) -> str:
    if not count:
        return _NO_MATCH
    return f"{format_count(count, 'model')}. Add --hardware NAME to see which fit, and how."


def plan_cells(model: PlannedModel) -> tuple[str, ...]:
    setting = (model.name, model.quant, format_tokens(model.context))
    return (*setting, *speed_cells(model), " ".join(notable(model.capabilities)))


def plans_footer(
    shown: Sequence[PlannedModel], hardware: Hardware, candidates: int, fitting: int
) -> Iterator[str]:
    if not candidates:
        yield _NO_MATCH
        return
    yield from legend(shown)
    slow = f"; {fitting - len(shown)} of them below --min-speed" if fitting > len(shown) else ""
    yield f"{hardware_summary(hardware)}. It fits {fitting} of {candidates}{slow}."
    if hardware.ram_assumed and fitting < candidates:
        yield "With --ram SIZE, a mixture of experts that is too large keeps experts in RAM."
    if shown and not hardware.buses:
        yield "The memory bandwidth of this machine is not known. Add --bandwidth for speeds."
    if shown:
        yield "These are approximate. 'ollama-deploy plan MODEL' reads the model's own files."


def _parameters(count: int) -> str:
    """
    >>> _parameters(137_000_000), _parameters(999_900_000), _parameters(1_040_000_000_000)
    ('137M', '1.0B', '1040B')
    """
    if round(count / 1e6) < 1000:
        return f"{count / 1e6:.0f}M"
    return f"{count / 1e9:.{1 if count < 1e10 else 0}f}B"
