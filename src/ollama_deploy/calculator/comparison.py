"""One model on many machines, with several cards where one is too small."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

from ollama_deploy.models.description import Description
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.presets import Preset
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.units import GIB

# A workstation holds four cards. Servers hold eight, but nobody fills one with small cards.
_WORKSTATION_CARDS, _SERVER_CARDS = 4, 8
_SERVER_CARD_BYTES = 36 * GIB

Build = Callable[[Preset, int], Hardware]  # from a preset and a number of cards


class Compared(NamedTuple):
    preset: Preset
    cards: int
    hardware: Hardware
    plan: Plan

    @property
    def label(self) -> str:
        return f"{self.cards} x {self.preset.key}" if self.cards > 1 else self.preset.key


class Comparison:
    """With `cards` given, every card is tried that many times, and no more."""

    def __init__(
        self,
        request: PlanRequest,
        descriptions: Sequence[Description],
        presets: Sequence[Preset],
        build: Build,
        cards: int | None,
    ) -> None:
        self._request, self._descriptions, self._build = request, descriptions, build
        rows = [self._row(preset, (preset.is_card and cards) or 1) for preset in presets]
        if cards is None and request.models[0].device != "cpu":
            too_small = [row for row in rows if row.preset.is_card and not row.plan.fits]
            rows += filter(None, (next(self._with_more_cards(row), None) for row in too_small))
        self.rows = sorted(rows, key=lambda row: row.plan.usable_bytes)
        self.smallest = next((row for row in self.rows if row.plan.fits), None)

    def refusal(self, row: Compared) -> str | None:
        """With the nearest setting that fits, which takes much longer to find than a plan."""
        if row.plan.fits:
            return None
        return plan(self._request, self._descriptions, row.hardware).refusal

    def ram_would_help(self) -> bool:
        has_experts = self._descriptions[0].variants[0].weights.expert_bytes > 0
        too_small = any(row.hardware.ram_assumed and not row.plan.fits for row in self.rows)
        return has_experts and too_small and self._request.models[0].offload != "none"

    def _row(self, preset: Preset, cards: int) -> Compared:
        hardware = self._build(preset, cards)
        planned = plan(self._request, self._descriptions, hardware, remedy=False)
        return Compared(preset, cards, hardware, planned)

    def _with_more_cards(self, alone: Compared) -> Iterator[Compared]:
        preset, (model,) = alone.preset, alone.plan.models
        least = max(ceil(model.required_bytes / model.usable_bytes), 2)
        most = _SERVER_CARDS if preset.memory_bytes >= _SERVER_CARD_BYTES else _WORKSTATION_CARDS
        rows = (self._row(preset, cards) for cards in range(least, most + 1))
        return (row for row in rows if row.plan.fits)
