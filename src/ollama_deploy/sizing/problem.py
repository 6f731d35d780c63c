"""A planning problem: the choices that are open, and the test that any set of them must pass."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.quants import bits_per_weight, known_quant, nominal_bits
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import DEFAULT_BATCH, ModelLoad, SizedModel
from ollama_deploy.sizing.placement import Footprint, Placement, Shortfall, over_load_limit, place
from ollama_deploy.sizing.request import CacheType, PlanRequest, Situation
from ollama_deploy.units import format_bytes, format_tokens

DEFAULT_MIN_CONTEXT = 4096

# Few and far apart, so that a small change in free memory does not change the plan.
CONTEXT_LADDER = tuple(base * 2**power for power in range(22) for base in (512, 768))
MAX_AUTOMATIC_SLOTS = 4


class Candidates:
    def __init__(
        self, request: ModelRequest, description: Description, engine: Engine, situation: Situation
    ) -> None:
        allowed, self.excluded = _allowed(request, description)
        explained = {v.tag for v in allowed} | {tag for tag, _ in self.excluded}
        unused = (tag for tag in description.sources if tag not in explained)
        self.excluded += [(tag, _why_unused(request, description)) for tag in unused]
        hindrances = {variant.tag: _hindrance(variant, engine, situation) for variant in allowed}
        # If none can be had, all stay, and the search fails with the reason.
        if usable := [variant for variant in allowed if not hindrances[variant.tag]]:
            allowed = usable
            self.excluded += [(tag, why) for tag, why in hindrances.items() if why]
        self.quants = tuple(SizedModel(variant, engine) for variant in _best_first(allowed))
        self.smallest = min(self.quants, key=lambda model: model.variant.weights.total_bytes)
        # Those on the host are kept in preference, unless a quant is asked for.
        automatic = () if request.quant or description.pinned_quant else self.quants
        blobs, tags = situation.stored_blobs, situation.stored_tags
        self.stored = tuple(
            m for m in automatic if m.variant.weights_id in blobs or m.variant.tag in tags
        )
        self.contexts = _contexts(request, self.quants)  # ascending


def missing_blobs(variant: Variant, engine: Engine, situation: Situation) -> dict[str, int]:
    """The bytes that a pull would add to the store, by digest, since models may share blobs."""
    if variant.tag in situation.stored_tags:
        return {}
    sizes = {blob.digest: blob.size_bytes for blob in variant.blobs}
    sizes = sizes or {variant.tag: variant.file_bytes + variant.projector_bytes}
    # A model that is stored already is never refused for this: without room it runs unconverted.
    if variant.weights_id not in situation.stored_blobs:
        sizes[f"{variant.weights_id}, converted"] = engine.converted_bytes(variant)
    return {digest: size for digest, size in sizes.items() if digest not in situation.stored_blobs}


def disk_shortfall(blobs: dict[str, int], situation: Situation) -> Shortfall | None:
    pull_bytes, free_bytes = sum(blobs.values()), situation.disk_free_bytes
    if free_bytes is None or pull_bytes <= max(free_bytes, 0):
        return None
    return Shortfall(
        f"needs {format_bytes(pull_bytes)} of disk, and the model store has room for "
        f"{format_bytes(max(free_bytes, 0))}",
        pull_bytes - free_bytes,
    )


def _allowed(
    request: ModelRequest, description: Description
) -> tuple[list[Variant], list[tuple[str, str]]]:
    variants = list(description.variants)
    if pinned := description.pinned_quant:
        if request.quant and pinned not in request.quant:
            raise BadInputError(
                f"'{request.name}' names the quant {pinned}, but {' or '.join(request.quant)} is "
                "asked for. Drop the quant option, or use a name without a quant."
            )
        return [variants[0], *(other for other in variants[1:] if other.quant == pinned)], []

    if request.quant:
        found = dict.fromkeys(variant.quant for variant in variants)
        if not found.keys() & request.quant:
            raise BadInputError(
                f"'{request.name}' was found as {', '.join(found)}, but not as "
                f"{' or '.join(request.quant)}. Choose one of those, or add a source that has it, "
                f"such as hf.co/USER/REPO:{request.quant[0]}."
            )
        absent = [f"{request.name} as {quant}" for quant in request.quant if quant not in found]
        allowed = [variant for variant in variants if variant.quant in request.quant]
        return allowed, [(name, "no tag or source with that quant was found") for name in absent]

    wide = [variant for variant in variants if _bits(variant) > 8]
    if usual := [variant for variant in variants if 4 <= _bits(variant) <= 8]:
        reason = "weights of more than 8 bits are used only when the quant is asked for"
        return usual, [(variant.tag, reason) for variant in wide]
    narrowest = min(map(_bits, wide), default=None)
    return [variant for variant in wide if _bits(variant) == narrowest] or variants[:1], []


def _why_unused(request: ModelRequest, description: Description) -> str:
    if description.pinned_quant:
        return f"the name {request.name} pins the quant {description.pinned_quant}"
    if request.quant:
        return f"only {' or '.join(request.quant)} is asked for"
    return "weights of under 4 or over 8 bits are used only when the quant is asked for"


def _hindrance(variant: Variant, engine: Engine, situation: Situation) -> str | None:
    if engine.too_old_for(variant):
        return f"needs Ollama {variant.requires} or later"
    shortfall = disk_shortfall(missing_blobs(variant, engine, situation), situation)
    return shortfall.reason if shortfall else None


def _best_first(variants: list[Variant]) -> list[Variant]:
    """By name, then by size among mixes of one recipe. Tags of one quant keep their order."""
    sizes = {variant.quant: _stored_bits(variant) for variant in reversed(variants)}

    def quality(variant: Variant) -> tuple[int, float, float]:
        recipe_bits = bits_per_weight(variant.quant) if known_quant(variant.quant) else 0
        return _bits(variant), recipe_bits, sizes[variant.quant]

    return sorted(variants, key=quality, reverse=True)


def _bits(variant: Variant) -> int:
    return nominal_bits(variant.quant) if known_quant(variant.quant) else int(_stored_bits(variant))


def _stored_bits(variant: Variant) -> float:
    return 8 * variant.weights.total_bytes / max(variant.weights.parameters, 1)


def _contexts(request: ModelRequest, quants: tuple[SizedModel, ...]) -> tuple[int, ...]:
    if request.context:
        if request.min_context and request.min_context > request.context:
            raise BadInputError(
                f"'{request.name}' has a context of {format_tokens(request.context)} and a larger "
                f"minimum context, {format_tokens(request.min_context)}. Give only one of the two."
            )
        return (request.context,)
    trained = {model.geometry.trained_context or DEFAULT_MIN_CONTEXT for model in quants}
    least = request.min_context or min(DEFAULT_MIN_CONTEXT, max(trained))
    steps = sorted(step for step in {*CONTEXT_LADDER, *trained} if least <= step <= max(trained))
    return tuple(steps) or (least,)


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
    footprints: list[Footprint]
    placements: list[Placement]  # for each model, beside the resident ones
    spread: bool
    shortfall: Shortfall | None
    culprits: Sequence[int]  # the models that the shortfall is about


class _SizedPick(NamedTuple):
    footprint: Footprint
    shortfall: Shortfall | None  # that it would have on any amount of memory
    blobs: dict[str, int]  # to download


def heaviest(footprints: Sequence[Footprint], count: int) -> list[int]:
    """The indexes of the loads that take the most memory."""
    sizes = [footprint.ram_bytes + footprint.spread_bytes for footprint in footprints]
    return sorted(range(len(sizes)), key=lambda index: -sizes[index])[:count]


class Problem:
    def __init__(
        self,
        request: PlanRequest,
        descriptions: Sequence[Description],
        hardware: Hardware,
        situation: Situation,
        *,
        evicts_residents: bool = False,  # a swapped model is sized alone, and takes their place
    ) -> None:
        self.request, self.descriptions = request, descriptions
        self.evicts_residents = evicts_residents
        self.hardware, self.situation = hardware, situation
        self.engine = Engine("ollama", request.ollama_version)
        self.models = [
            Candidates(model, description, self.engine, situation)
            for model, description in zip(request.models, descriptions, strict=True)
        ]
        self.residents = [index for index, model in enumerate(request.models) if model.resident]
        self.swapped = [index for index, model in enumerate(request.models) if not model.resident]
        # A group is in memory at one time: the resident models, alone or with any one other.
        beside = [] if evicts_residents else self.residents
        self.groups = [self.residents] if self.residents else []
        self.groups += [[index, *beside] for index in self.swapped]
        # From 0.30, Ollama asks whether another model fits only if there is a GPU.
        self.ollama_checks_room = bool(hardware.gpus) or not self.engine.uses_llama_server
        self.slot_counts = self._slot_counts()
        self.cache_types = self._cache_types()
        # A search changes one model at a time, so the others are sized and placed only once.
        self._sized = cache(self._size)
        self._placed = cache(lambda group, spread: place(group, hardware, spread))

    def cheapest(self) -> Proposal:
        backend = self.hardware.backend
        picks = tuple(
            Pick(model.quants, model.contexts[0], model.smallest.starting_batch(backend))
            for model in self.models
        )
        return Proposal(self.slot_counts[0], self.cache_types[0], picks, self.request.spread)

    def judge(self, proposal: Proposal) -> Outcome:
        """Leave placement to Ollama if that works, and otherwise have it spread every model."""
        several_cards = len(self.hardware.gpus) > 1
        spread = proposal.spread or (several_cards and max(map(len, self.groups)) > 1)
        outcome = self._judge(proposal, spread=spread)
        if outcome.shortfall and several_cards and not spread:
            return self._judge(proposal, spread=True)
        return outcome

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
        hardware, smallest = self.hardware, self.models[index].smallest

        def setting(model: SizedModel, batch: int = pick.batch) -> Setting:
            batch = model.planned_batch(batch, pick.context, hardware.backend)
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
