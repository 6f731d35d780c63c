"""A plan's speed in a table, with a mark for each thing that the figures do not show."""

from collections.abc import Iterable

from ollama_deploy.report.phrases import rate_range
from ollama_deploy.sizing.plan import PlannedModel

_MEANINGS = {
    "d": "drafts several tokens at a time, which the speed includes.",
    "e": "keeps experts in RAM.",
    "l": "keeps whole layers in RAM.",
    "*": "uncalibrated: the speed estimate has no measurements of such a case.",
}


def speed_cells(model: PlannedModel) -> tuple[str, str]:
    rate = model.tokens_per_second
    return rate_range(rate, "-") if rate else "", _marks(model)


def legend(models: Iterable[PlannedModel]) -> list[str]:
    used = "".join(map(_marks, models))
    return [f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in used]


def _marks(model: PlannedModel) -> str:
    applies = {
        "d": model.draft_tokens,
        "e": model.offload == "experts",
        "l": model.offload == "layers",
        "*": model.speed_caveat,
    }
    return "".join(mark for mark in _MEANINGS if model.fits and applies[mark])
