"""A planning problem: the choices that are open, and the test that any set of them must pass."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from ollama_deploy.models.description import Description
from ollama_deploy.sizing.batches import DEFAULT_BATCH, planned_batch, starting_batch
from ollama_deploy.sizing.candidates import Candidates, disk_shortfall, missing_blobs
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import ModelLoad, SizedModel
from ollama_deploy.sizing.placement import Footprint, Placement, Shortfall, over_load_limit, place
from ollama_deploy.sizing.request import CacheType, PlanRequest, Situation

MAX_AUTOMATIC_SLOTS = 4


class Pick(NamedTuple):
    quants: tuple[SizedModel, ...]  # while there are several, the cheapest stands in
    context: int
    batch: int  # lowered where the backend has a limit


class Proposal(NamedTuple):
    parallel: int
    cache_type: CacheType
    picks: tuple[Pick, ...]
    spread: bool = False  # even where Ollama's own placement would do


class Outcome(NamedTuple):
    proposal: Proposal
    loads: list[ModelLoad]
    placements: list[Placement]  # for each model; the resident ones have the same
    spread: bool
    shortfall: Shortfall | None
    culprits: Sequence[int]  # the models that the shortfall is about


class _SizedPick(NamedTuple):
    footprint: Footprint
    shortfall: Shortfall | None  # that it would have on any amount of memory
    blobs: dict[str, int]  # to download


class Problem:
    def __init__(
        self,
        request: PlanRequest,
        descriptions: Sequence[Description],
        hardware: Hardware,
        situation: Situation,
    ) -> None:
        self.request, self.descriptions = request, descriptions
        self.hardware, self.situation = hardware, situation
        self.engine = Engine("ollama", request.ollama_version)
        self.models = [
            Candidates(model, description, self.engine, situation)
            for model, description in zip(request.models, descriptions, strict=True)
        ]
        # A group is in memory at one time: the resident models, or any other model alone.
        self.residents = [index for index, model in enumerate(request.models) if model.resident]
        swapped = [[index] for index, model in enumerate(request.models) if not model.resident]
        self.groups = [self.residents, *swapped] if self.residents else swapped
        self.slot_counts = self._slot_counts()
        self.cache_types = self._cache_types()
        # A search changes one model at a time, so the others are sized and placed only once.
        self._sized = cache(self._size)
        self._alone = cache(lambda footprint, spread: place([footprint], hardware, spread))

    def cheapest(self) -> Proposal:
        backend = self.hardware.backend
        picks = tuple(
            Pick(model.quants, model.contexts[0], starting_batch(model.smallest, backend))
            for model in self.models
        )
        return Proposal(self.slot_counts[0], self.cache_types[0], picks, self.request.spread)

    def judge(self, proposal: Proposal) -> Outcome:
        """Leave placement to Ollama if that works, and otherwise have it spread every model."""
        several_cards = len(self.hardware.gpus) > 1
        spread = proposal.spread or (several_cards and len(self.residents) > 1)
        outcome = self._judge(proposal, spread=spread)
        if outcome.shortfall and several_cards and not spread:
            return self._judge(proposal, spread=True)
        return outcome

    def _judge(self, proposal: Proposal, *, spread: bool) -> Outcome:
        slots, cache_type, picks, _ = proposal
        sized = [self._sized(index, pick, slots, cache_type) for index, pick in enumerate(picks)]
        together = [sized[index].footprint for index in self.residents]
        shared = place(together, self.hardware, spread) if together else None
        placements = [
            shared if shared and model.resident else self._alone(each.footprint, spread)
            for model, each in zip(self.request.models, sized, strict=True)
        ]
        verdict = partial(Outcome, proposal, [s.footprint.load for s in sized], placements, spread)
        for index, each in enumerate(sized):
            if each.shortfall:
                return verdict(each.shortfall, [index])
        for group in self.groups:
            if shortfall := placements[group[0]].shortfall:
                return verdict(shortfall, group)
        blobs: dict[str, int] = {}
        for each in sized:
            blobs |= each.blobs
        return verdict(disk_shortfall(blobs, self.situation), range(len(sized)))

    def _size(self, index: int, pick: Pick, parallel: int, cache_type: CacheType) -> _SizedPick:
        hardware, smallest = self.hardware, self.models[index].smallest

        def setting(model: SizedModel, batch: int = pick.batch) -> Setting:
            batch = planned_batch(model, batch, pick.context, hardware.backend)
            return Setting(pick.context, parallel, cache_type, batch)

        # Files of one model can differ in their trained length.
        load = min(
            (model.load(setting(model)) for model in pick.quants),
            key=lambda load: (load.setting.context != pick.context, load.total_bytes),
        )
        model, asked, shortfall = load.model, setting(load.model), None
        if obstacle := model.obstacle(asked) or model.context_obstacle(asked):
            shortfall = Shortfall(obstacle)
        elif load.setting.parallel > 1 and (reason := hardware.one_slot_reason):
            shortfall = Shortfall(f"{reason}. Ask for one slot, or use the vulkan backend")
        elif hardware.load_limit:
            batch = setting(smallest, DEFAULT_BATCH).batch
            least = Setting(pick.context, self.slot_counts[0], self.cache_types[0], batch)
            frugal = load.total_bytes <= smallest.load(least).total_bytes
            shortfall = over_load_limit(load.total_bytes, hardware.load_limit, frugal=frugal)
        blobs = missing_blobs(model.variant, self.engine, self.situation)
        return _SizedPick(Footprint(load, hardware), shortfall, blobs)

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
