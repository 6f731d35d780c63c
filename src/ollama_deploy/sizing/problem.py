"""A planning problem: the choices that are open, and the test that any set of them must pass."""

from collections.abc import Sequence
from functools import cache, partial
from math import inf
from typing import NamedTuple

from ollama_deploy.models.description import Description
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.buffers import hole_bytes
from ollama_deploy.sizing.candidates import Candidates, disk_shortfall, missing_blobs
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.estimate import speed_of
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import DEFAULT_BATCH, ModelLoad, SizedModel
from ollama_deploy.sizing.offload import NO_SPILL, OffloadKind, Spill, allowed_offload
from ollama_deploy.sizing.placement import Footprint, Placement, Shortfall, over_load_limit, place
from ollama_deploy.sizing.request import CacheType, PlanRequest, Situation

MAX_AUTOMATIC_SLOTS = 4
_DRAFT_OR_SLOTS = "drafting and several slots do not add up, so a plan has one or the other"
_ONE_RUNNER_FOR_A_FILE = (
    "Ollama runs one file on one device, so the GPU's requests would be answered by the CPU. "
    "Give both the same device, or different quants"
)


class Pick(NamedTuple):
    quants: tuple[SizedModel, ...]  # while there are several, the cheapest stands in
    context: int
    batch: int  # lowered where the backend has a limit
    as_deployed: bool = False  # an earlier release may have combined a draft with several slots
    proven: bool = False  # the host has run it, so it can do without an allowance for bad luck


class Proposal(NamedTuple):
    parallel: int
    cache_type: CacheType
    picks: tuple[Pick, ...]
    spread: bool = False  # even where Ollama's own placement would do


class Outcome(NamedTuple):
    proposal: Proposal
    loads: list[ModelLoad]
    footprints: list[Footprint]
    placements: list[Placement]  # for each model, beside the resident ones
    spread: bool
    shortfall: Shortfall | None
    culprits: Sequence[int]  # the models that the shortfall is about

    def spill(self, index: int) -> Spill:
        return self.placements[index].spill if self.footprints[index].on_gpu else NO_SPILL

    @property
    def spilled_bytes(self) -> int:
        return sum(self.spill(index).size_bytes for index in range(len(self.loads)))


class _SizedPick(NamedTuple):
    footprint: Footprint
    shortfall: Shortfall | None  # that it would have on any amount of memory
    blobs: dict[str, int]  # to download


def heaviest(footprints: Sequence[Footprint], count: int) -> list[int]:
    """The indexes of the loads that take the most memory."""
    sizes = [each.ram_bytes + each.spread_bytes * each.on_gpu for each in footprints]
    return sorted(range(len(sizes)), key=lambda index: -sizes[index])[:count]


def _one_file_on_two_devices(footprints: Sequence[Footprint]) -> Sequence[int]:
    if not all(each.on_gpu for each in footprints):
        first: dict[str, int] = {}
        for index, each in enumerate(footprints):
            other = first.setdefault(each.load.model.variant.weights_id, index)
            if footprints[other].on_gpu != each.on_gpu:
                return other, index
    return ()


class Problem:
    def __init__(
        self,
        request: PlanRequest,
        descriptions: Sequence[Description],
        hardware: Hardware,
        situation: Situation,
        *,
        evicts_residents: bool = False,  # a swapped model is sized alone, and takes their place
        known: dict[tuple[int, ModelRequest], Candidates] | None = None,  # see `asking`
    ) -> None:
        self.request, self.descriptions = request, descriptions
        self.evicts_residents = evicts_residents
        self.hardware, self.situation = hardware, situation
        self.engine = Engine("ollama", request.ollama_version, request.force_parallel)
        self._known = {} if known is None else known
        self._like = partial(
            Problem,
            descriptions=descriptions,
            hardware=hardware,
            situation=situation,
            known=self._known,
        )
        self.models = [self._candidates(*entry) for entry in enumerate(request.models)]
        self.residents = [index for index, model in enumerate(request.models) if model.resident]
        self.swapped = [index for index, model in enumerate(request.models) if not model.resident]
        # A group is in memory at one time: the resident models, alone or with any one other.
        beside = [] if evicts_residents else self.residents
        self.groups = [self.residents] if self.residents else []
        self.groups += [[index, *beside] for index in self.swapped]
        # From 0.30, Ollama asks whether another model fits only if there is a GPU.
        self.ollama_checks_room = bool(hardware.gpus) or not self.engine.uses_llama_server
        on_gpu = [bool(model.hardware.gpus) for model in self.models]
        self.shares_gpus = any(sum(on_gpu[index] for index in group) > 1 for group in self.groups)
        self.slot_counts = self._slot_counts()
        self.cache_types = self._cache_types()
        # A search changes one model at a time, so the others are sized and placed only once.
        self._sized = cache(self._size)
        self._placed = cache(lambda group, spread: place(group, hardware, spread))

    def asking(self, request: PlanRequest) -> "Problem":
        """Another request for the same models and machine. What is unchanged is not sized again."""
        return self._like(request, evicts_residents=self.evicts_residents)

    def evicting_residents(self) -> "Problem":
        return self._like(self.request, evicts_residents=True)

    def _candidates(self, index: int, model: ModelRequest) -> Candidates:
        if (index, model) not in self._known:
            self._known[index, model] = Candidates(
                model, self.descriptions[index], self.engine, self.hardware, self.situation
            )
        return self._known[index, model]

    def offload_for(self, index: int, model: SizedModel) -> OffloadKind:
        """A draft gives way first, unless it is pinned: its gain is unknown with weights in RAM."""
        wish, hardware = self.request.models[index], self.models[index].hardware
        if model.draft_tokens and wish.draft is None:
            return "none"
        return allowed_offload(model, wish.offload, hardware)

    def expected_speed(self, outcome: Outcome, index: int) -> float | None:
        """In tokens a second, with an empty context."""
        speed = speed_of(
            outcome.loads[index], outcome.placements[index], self.models[index].hardware
        )
        return speed.tokens_per_second.expected if speed.tokens_per_second else None

    def cheapest(self) -> Proposal:
        picks = tuple(
            Pick(m.quants, m.contexts[0], m.smallest.starting_batch(m.hardware))
            for m in self.models
        )
        return Proposal(self.slot_counts[0], self.cache_types[0], picks, self.request.spread)

    def judge(self, proposal: Proposal) -> Outcome:
        """Leave placement to Ollama if that works, and otherwise have it spread every model."""
        several_cards = len(self.hardware.gpus) > 1
        spread = proposal.spread or (several_cards and self.shares_gpus)
        outcome = self._judge(proposal, spread=spread)
        if several_cards and not spread and (outcome.shortfall or outcome.spilled_bytes):
            return self._judge(proposal, spread=True)
        return outcome

    def judge_cheaply(self, proposal: Proposal, cache_types: Sequence[CacheType]) -> Outcome:
        """With whichever type takes least. That can be f16: a card reads q8_0 through a copy."""
        outcomes = []
        for cache_type in cache_types:
            outcomes.append(self.judge(proposal._replace(cache_type=cache_type)))
            if not (outcomes[-1].shortfall or outcomes[-1].spilled_bytes):
                return outcomes[-1]
        return min(outcomes, key=lambda each: inf if each.shortfall else each.spilled_bytes)

    def _judge(self, proposal: Proposal, *, spread: bool) -> Outcome:
        slots, cache_type, picks, _ = proposal
        sized = [self._sized(index, pick, slots, cache_type) for index, pick in enumerate(picks)]
        footprints = [each.footprint for each in sized]

        def placed(group: Sequence[int]) -> Placement:
            return self._placed(tuple(footprints[index] for index in group), spread)

        by_first = {group[0]: placed(group) for group in self.groups}
        placements = [by_first.get(i) or by_first[self.residents[0]] for i in range(len(sized))]
        loads = [footprint.load for footprint in footprints]
        verdict = partial(Outcome, proposal, loads, footprints, placements, spread)
        for index, each in enumerate(sized):
            if each.shortfall:
                return verdict(each.shortfall, [index])
        if self.hardware.gpus and (pair := _one_file_on_two_devices(footprints)):
            return verdict(Shortfall(_ONE_RUNNER_FOR_A_FILE), pair)
        for group in self.groups:
            if shortfall := placements[group[0]].shortfall:
                return verdict(shortfall, group)
        if self.residents and not (self.ollama_checks_room or self.evicts_residents):
            # At its limit Ollama may unload a resident model and keep a swapped one.
            crowd = heaviest(footprints, len(self.residents) + 1)
            if shortfall := placed(crowd).shortfall:
                return verdict(shortfall, crowd)
        blobs: dict[str, int] = {}
        for each in sized:
            blobs |= each.blobs
        return verdict(disk_shortfall(blobs, self.situation), range(len(sized)))

    def _size(self, index: int, pick: Pick, parallel: int, cache_type: CacheType) -> _SizedPick:
        hardware, smallest = self.models[index].hardware, self.models[index].smallest
        wish = self.request.models[index]

        def setting(model: SizedModel, batch: int = pick.batch) -> Setting:
            batch = model.planned_batch(batch, pick.context, hardware)
            return Setting(pick.context, parallel, cache_type, batch)

        def drafts_in_vain(load: ModelLoad) -> bool:
            return bool(load.model.draft_tokens) and load.setting.parallel > 1 and not keeps_draft

        def cost(load: ModelLoad) -> tuple[bool, bool, int]:
            # Files of one model can differ in their trained length.
            return load.setting.context != pick.context, drafts_in_vain(load), load.total_bytes

        wants_slots = self.request.parallel or self.request.priority == "concurrency"
        wants_slots = wants_slots or self.slot_counts[0] > 1
        keeps_draft = pick.as_deployed or (wish.draft and wants_slots)
        load = min((model.load(setting(model)) for model in pick.quants), key=cost)
        spared = hole_bytes(load.cache) if pick.proven else 0
        model, asked, shortfall = load.model, setting(load.model), None
        if obstacle := model.obstacle(asked) or model.context_obstacle(asked):
            shortfall = Shortfall(obstacle)
        elif wish.device == "gpu" and not hardware.gpus:
            shortfall = Shortfall("its device is gpu, and this machine's plan is for the CPU")
        elif drafts_in_vain(load):
            shortfall = Shortfall(_DRAFT_OR_SLOTS)
        elif load.setting.parallel > 1 and (reason := hardware.one_slot_reason):
            shortfall = Shortfall(f"{reason}. Ask for one slot, or use the vulkan backend")
        elif hardware.load_limit:
            batch = setting(smallest, DEFAULT_BATCH).batch
            least = Setting(pick.context, self.slot_counts[0], self.cache_types[0], batch)
            frugal = load.total_bytes <= smallest.load(least).total_bytes
            shortfall = over_load_limit(
                load.total_bytes - spared, hardware.load_limit, frugal=frugal
            )
        blobs = missing_blobs(model.variant, self.engine, self.situation)
        return _SizedPick(
            Footprint(load, hardware, self.offload_for(index, model), spared), shortfall, blobs
        )

    def _slot_counts(self) -> tuple[int, ...]:
        variants = [quant.variant for model in self.models for quant in model.quants]
        all_get_one = all(self.engine.one_slot_reason(variant) for variant in variants)
        only_one_is_safe = self.hardware.one_slot_reason is not None
        # Where both hold, a pin would give slots only to unplanned models, and those unsafely.
        if self.request.parallel and not (all_get_one and only_one_is_safe):
            return (self.request.parallel,)
        if all_get_one or only_one_is_safe:
            return (1,)
        # Whoever forces slots wants them more than a draft or a margin.
        is_forced = any(variant.family in self.engine.forced_families for variant in variants)
        return tuple(range(2 if is_forced else 1, MAX_AUTOMATIC_SLOTS + 1))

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
