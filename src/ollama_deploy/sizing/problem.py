"""A planning problem: the choices that are open, and the test that any set of them must pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ollama_deploy.models.description import Description
from ollama_deploy.sizing.batches import DEFAULT_BATCH, planned_batch, starting_batch
from ollama_deploy.sizing.candidates import candidates_for, disk_shortage, missing_blobs
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import ModelLoad, SizedModel
from ollama_deploy.sizing.placement import Placement, Shortfall, over_load_limit, place
from ollama_deploy.sizing.request import CacheType, PlanRequest, Situation
from ollama_deploy.sizing.runners import Setting

MAX_AUTOMATIC_SLOTS = 4


class Pick(NamedTuple):
    quants: tuple[SizedModel, ...]  # while there are several, the cheapest stands in
    context: int
    batch: int = DEFAULT_BATCH  # lowered where the backend has a limit


class Proposal(NamedTuple):
    parallel: int
    cache_type: CacheType
    picks: tuple[Pick, ...]
    spread: bool = False  # even where Ollama's own placement would do

    def with_pick(self, index: int, pick: Pick) -> "Proposal":
        return self._replace(picks=(*self.picks[:index], pick, *self.picks[index + 1 :]))


@dataclass(frozen=True)
class Outcome:
    proposal: Proposal
    loads: tuple[ModelLoad, ...]
    placements: tuple[Placement, ...]  # one for each of the problem's groups
    spread: bool
    shortfall: Shortfall | None
    culprits: tuple[int, ...] = ()  # the models that the shortfall is about


class Problem:
    def __init__(
        self,
        request: PlanRequest,
        descriptions: Sequence[Description],
        hardware: Hardware,
        situation: Situation,
    ) -> None:
        self.request = request
        self.descriptions = descriptions
        self.hardware = hardware
        self.situation = situation
        self.engine = Engine("ollama", request.ollama_version)
        self.models = tuple(
            candidates_for(model, description, self.engine, situation)
            for model, description in zip(request.models, descriptions, strict=True)
        )
        # A group is in memory at one time: the resident models, or any other model alone.
        residents = tuple(index for index, model in enumerate(request.models) if model.resident)
        swapped = [(index,) for index in range(len(self.models)) if index not in residents]
        self.groups = (residents, *swapped) if residents else tuple(swapped)
        self.slot_counts = self._slot_counts()
        self.cache_types = self._cache_types()

    def cheapest(self) -> Proposal:
        backend = self.hardware.backend
        picks = tuple(
            Pick(model.quants, model.contexts[0], starting_batch(model.smallest, backend))
            for model in self.models
        )
        return Proposal(self.slot_counts[0], self.cache_types[0], picks, self.request.spread)

    def judge(self, proposal: Proposal) -> Outcome:
        """Leave placement to Ollama if that works, and otherwise have it spread every model."""
        loads = tuple(self._load(proposal, pick) for pick in proposal.picks)
        several_cards = len(self.hardware.gpus) > 1
        spread = proposal.spread or (several_cards and len(self.groups[0]) > 1)
        outcome = self._judge(proposal, loads, spread=spread)
        if outcome.shortfall and several_cards and not spread:
            return self._judge(proposal, loads, spread=True)
        return outcome

    def _judge(self, proposal: Proposal, loads: tuple[ModelLoad, ...], *, spread: bool) -> Outcome:
        placements = tuple(
            place([loads[index] for index in group], self.hardware, spread=spread)
            for group in self.groups
        )
        for index, load in enumerate(loads):
            if shortfall := self._own_shortfall(proposal, index, load):
                return Outcome(proposal, loads, placements, spread, shortfall, (index,))
        for group, placement in zip(self.groups, placements, strict=True):
            if placement.shortfall:
                return Outcome(proposal, loads, placements, spread, placement.shortfall, group)
        everyone = tuple(range(len(loads)))
        return Outcome(proposal, loads, placements, spread, self._disk_shortfall(loads), everyone)

    def _own_shortfall(self, proposal: Proposal, index: int, load: ModelLoad) -> Shortfall | None:
        model, pick = load.model, proposal.picks[index]
        asked = self._setting(model, pick, proposal.parallel, proposal.cache_type)
        if obstacle := model.obstacle(asked) or model.context_obstacle(asked):
            return Shortfall(obstacle)
        if load.setting.parallel > 1 and (reason := self.hardware.one_slot_reason):
            return Shortfall(f"{reason}. Ask for one slot, or use the vulkan backend")
        if self.hardware.load_limit is None:
            return None
        smallest = self.models[index].smallest
        least = self._setting(
            smallest, Pick((smallest,), pick.context), self.slot_counts[0], self.cache_types[0]
        )
        frugal = load.total_bytes <= smallest.load(least).total_bytes
        return over_load_limit(load.total_bytes, self.hardware.load_limit, frugal=frugal)

    def _disk_shortfall(self, loads: tuple[ModelLoad, ...]) -> Shortfall | None:
        if self.situation.disk_free_bytes is None:
            return None
        blobs: dict[str, int] = {}
        for load in loads:
            blobs |= missing_blobs(load.model.variant, self.engine, self.situation)
        pull_bytes = sum(blobs.values())
        reason = disk_shortage(pull_bytes, self.situation)
        return Shortfall(reason, pull_bytes - self.situation.disk_free_bytes) if reason else None

    def _load(self, proposal: Proposal, pick: Pick) -> ModelLoad:
        loads = (
            model.load(self._setting(model, pick, proposal.parallel, proposal.cache_type))
            for model in pick.quants
        )
        # Files of one model can differ in their trained length.
        return min(loads, key=lambda load: (load.setting.context != pick.context, load.total_bytes))

    def _setting(
        self, model: SizedModel, pick: Pick, parallel: int, cache_type: CacheType
    ) -> Setting:
        batch = planned_batch(model, pick.batch, pick.context, self.hardware.backend)
        return Setting(pick.context, parallel, cache_type, batch)

    def _slot_counts(self) -> tuple[int, ...]:
        variants = (quant.variant for model in self.models for quant in model.quants)
        all_get_one = all(self.engine.one_slot_reason(variant) for variant in variants)
        only_one_is_safe = self.hardware.one_slot_reason is not None
        # Where both hold, a pin would give slots only to unplanned models, and those unsafely.
        if self.request.parallel and not (all_get_one and only_one_is_safe):
            return (self.request.parallel,)
        if all_get_one or only_one_is_safe:
            return (1,)
        return tuple(range(1, MAX_AUTOMATIC_SLOTS + 1))

    def _cache_types(self) -> tuple[CacheType, ...]:
        """Cheapest first. The type is server-wide, so one model can rule q8_0 out for all."""
        if self.request.kv_cache_type:
            return (self.request.kv_cache_type,)
        if any(
            quant.cache_obstacle(Setting(model.contexts[0], cache_type="q8_0"))
            for model in self.models
            for quant in model.quants
        ):
            return ("f16",)
        return ("q8_0", "f16")
