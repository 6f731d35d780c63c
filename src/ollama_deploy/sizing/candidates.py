"""What a plan may choose from for one model: its files, whether each drafts, and its contexts."""

from collections.abc import Iterator

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.quants import bits_per_weight, known_quant, nominal_bits
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.sizing.placement import Shortfall
from ollama_deploy.sizing.request import Situation
from ollama_deploy.sizing.speed import draft_gain, draft_tokens_for, weight_reads
from ollama_deploy.units import format_bytes, format_tokens

DEFAULT_MIN_CONTEXT = 4096

# Few and far apart, so that a small change in free memory does not change the plan.
CONTEXT_LADDER = tuple(base * 2**power for power in range(22) for base in (512, 768))


class Candidates:
    def __init__(
        self,
        request: ModelRequest,
        description: Description,
        engine: Engine,
        hardware: Hardware,
        situation: Situation,
    ) -> None:
        self.request = request
        self.hardware = hardware.without_gpus() if request.device == "cpu" else hardware
        allowed, self.excluded = _allowed(request, description)
        explained = {v.tag for v in allowed} | {tag for tag, _ in self.excluded}
        unused = (tag for tag in description.sources if tag not in explained)
        self.excluded += [(tag, _why_unused(request, description)) for tag in unused]
        allowed = _as_drafting_allows(request, description, _agreed(description, allowed), engine)
        hindrances = {variant.tag: _hindrance(variant, engine, situation) for variant in allowed}
        # If none can be had, all stay, and the search fails with the reason.
        if usable := [variant for variant in allowed if not hindrances[variant.tag]]:
            allowed = usable
            self.excluded += [(tag, why) for tag, why in hindrances.items() if why]
        # Best first. A file that can draft is here twice, with its draft and without.
        ways = (way for each in _best_first(allowed) for way in self._ways_to_run(each, engine))
        # A head in Ollama's older format drafts only if no file was published for drafting.
        published = {variant.quant for variant in allowed if variant.lists_head}
        self.quants = tuple(
            way
            for way in ways
            if not (way.draft_tokens and way.variant.makeup.legacy_head)
            or way.variant.quant not in published
        )
        self.smallest = min(
            self.quants, key=lambda model: (model.variant.weights.total_bytes, model.draft_tokens)
        )
        # Those on the host are kept in preference, unless the request offers a choice of quants.
        automatic = () if len(request.quant) > 1 else self.quants
        blobs, tags = situation.stored_blobs, situation.stored_tags
        self.stored = tuple(
            m for m in automatic if m.variant.weights_id in blobs or m.variant.tag in tags
        )
        self.contexts = _contexts(request, self.quants)  # ascending

    def _ways_to_run(self, variant: Variant, engine: Engine) -> Iterator[SizedModel]:
        model = SizedModel(variant, engine, self.request.draft or 0)
        yield model
        may_draft = self.request.draft is None and model.can_draft
        # On a Mac it gains next to nothing.
        if may_draft and draft_gain(weight_reads(variant), self.hardware).low > 1:
            yield SizedModel(variant, engine, usual_draft_tokens(model, self.hardware))


def usual_draft_tokens(model: SizedModel, hardware: Hardware) -> int:
    """The measurements are of built-in heads, so a draft file keeps its tag's own number."""
    own = model.own_draft_tokens if model.variant.draft else 0
    return own or draft_tokens_for(hardware)


def allowed_variants(
    request: ModelRequest, description: Description, engine: Engine
) -> list[Variant]:
    """The files that the request leaves open, whether or not they fit."""
    return _as_drafting_allows(request, description, _allowed(request, description)[0], engine)


def _agreed(description: Description, allowed: list[Variant]) -> list[Variant]:
    agreed = description.agreed
    if kept := [variant for variant in allowed if not agreed or variant.weights_id in agreed]:
        return kept
    raise DeployError(
        f"The files of {description.name} have changed since this host agreed on its weights with "
        "the others behind its gateway. Run again."
    )


def _as_drafting_allows(
    request: ModelRequest, description: Description, allowed: list[Variant], engine: Engine
) -> list[Variant]:
    """A pinned draft needs a file with a head. Where none can be used, a plain file is better."""
    if request.draft:
        if able := [variant for variant in allowed if SizedModel(variant, engine).can_draft]:
            return able
        lacks = "none of its files has a multi-token head that Ollama can run"
        if not engine.uses_llama_server:
            lacks = f"Ollama drafts only from 0.30, and this is {engine.ollama_version}"
        raise BadInputError(
            f"'{request.name}' is asked to draft {request.draft} tokens, but {lacks}. Set draft "
            "to auto, or choose a tag (often named -mtp-) and a release that can draft."
        )
    if request.draft is None and engine.uses_llama_server:
        return allowed
    plain = {variant.quant for variant in allowed if not variant.lists_head}
    asked_for = (description.variants[0].tag, *description.sources)
    return [
        variant
        for variant in allowed
        if variant.tag in asked_for or not (variant.lists_head and variant.quant in plain)
    ]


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
