"""Settle the size of the weights, from what was read and what the user states."""

from collections.abc import Sequence
from typing import NamedTuple

from ollama_deploy.calculator.engines import EngineRules, Format, at_least, engine_for, find_format
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import Blueprint
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.quants import bits_per_weight, known_quant, nominal_bits
from ollama_deploy.sizing.geometry import Keys
from ollama_deploy.sizing.parameters import count_parameters, routed_parameters
from ollama_deploy.tables import table

_PLANNED_QUANTS = ("Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0")
_USUAL_WIDTH = 4
_FAR_OFF = 1.5  # a count this many times off is more than a tower or a rounded name


class Stated(NamedTuple):
    """Figures that replace those of the model, or stand in for one."""

    parameters: int | None = None
    active_parameters: int | None = None
    weights_bytes: int | None = None
    format: Format | None = None

    def sized(self, parameters: int) -> tuple[str, int]:
        """The name of the format, and the bytes of the weights."""
        if self.weights_bytes:
            return self.format.name if self.format else "size as given", self.weights_bytes
        assert self.format is not None
        return self.format.name, round(parameters * self.format.bits / 8)

    def active(self, parameters: int) -> int:
        active = self.active_parameters or 0
        if active and not parameters:
            raise BadInputError("--active-params needs the total number as well. Add --params.")
        if active > parameters:
            raise BadInputError(
                f"--active-params, {active / 1e9:g}B, is more than the model's "
                f"{parameters / 1e9:g}B parameters. Give the part that one token uses."
            )
        return active


class Bare(NamedTuple):
    """Weights with no known shape, and so with no cache."""

    tag: str
    quant: str
    weights_bytes: int
    active_share: float


class Subject(NamedTuple):
    model: Variant | Bare
    notes: tuple[str, ...] = ()


def bare_subject(stated: Stated, engine: EngineRules) -> Subject:
    if not (stated.parameters or stated.weights_bytes):
        raise BadInputError(
            "There is nothing to size. Name a MODEL, or give --params (such as 70B) or --weights."
        )
    share = stated.active(stated.parameters or 0) / (stated.parameters or 1) or 1
    notes = ["With no MODEL, the cache and compute buffer are unknown, so more memory is needed."]
    if stated.weights_bytes is None and stated.format is None:
        stated = stated._replace(format=at_least(_USUAL_WIDTH, engine))
        notes.append("The weights are taken to be 4-bit; --quant or --weights changes that.")
    quant, size_bytes = stated.sized(stated.parameters or 0)
    tag = f"{stated.parameters / 1e9:g}B parameters" if stated.parameters else "Weights"
    return Subject(Bare(tag, quant, size_bytes, share), tuple(notes))


def gguf_subject(description: Description, stated: Stated, engine: EngineRules) -> Subject:
    """A real file of the wanted quant is used as it is. Anything else is the same model, scaled."""
    variant, notes = description.variants[0], description.notes
    loads_as_it_is = "gguf" in engine.formats or variant.quant in ("F16", "BF16")
    if stated.format:
        same = (found for found in description.variants if found.quant == stated.format.name)
        variant = next(same, variant)
    elif not stated.weights_bytes and not loads_as_it_is:
        width = nominal_bits(variant.quant) if known_quant(variant.quant) else _USUAL_WIDTH
        stated = stated._replace(format=at_least(width, engine))
    parameters = stated.parameters or variant.weights.parameters
    if stated.weights_bytes or (stated.format and stated.format.name != variant.quant):
        was, tied = variant.quant, bool(variant.weights.tied_output_bytes)
        variant = variant.resized(*stated.sized(parameters), parameters, tied=tied)
        if not stated.weights_bytes:
            notes += (f"The weights are sized as if converted from {was} to {variant.quant}.",)
    elif stated.parameters:
        size_bytes = round(parameters * bits_per_weight(variant.quant) / 8)
        variant = variant.resized(variant.quant, size_bytes, parameters)
    return Subject(_with_active(variant, stated), notes)


def config_subject(blueprint: Blueprint, stated: Stated, engine: EngineRules) -> Subject:
    notes = []
    counted = count_parameters(blueprint.metadata, blueprint.vocab_size, tied=blueprint.tied)
    parameters = stated.parameters or counted
    if stated.format is None and stated.weights_bytes is None:
        own = _own_format(blueprint, engine, parameters)
        stated = stated._replace(format=own)
        notes.append(f"The weights are taken to be {own.name}; --quant changes that.")
    architecture = blueprint.architecture
    needs_count = not stated.weights_bytes or f"{architecture}.expert_count" in blueprint.metadata
    if parameters is None and needs_count:
        raise BadInputError(
            f"The parameters of this model ({architecture}) cannot be counted from "
            f"{blueprint.source}. Add --params with the figure from its model card, such as 27B."
        )
    if parameters and not stated.parameters:
        part = ", without the vision or audio tower" if blueprint.multimodal else ""
        notes.append(f"{parameters / 1e9:.2f}B parameters were counted{part}; --params sets it.")
    elif parameters and counted and max(parameters / counted, counted / parameters) >= _FAR_OFF:
        notes.append(
            f"--params is {parameters / 1e9:g}B, but {counted / 1e9:.2f}B parameters were counted. "
            "Give the total: for a mixture of experts, that includes every expert."
        )
    shape = Variant.weightless(blueprint.source, blueprint.metadata, blueprint.vocab_size)
    variant = shape.resized(*stated.sized(parameters or 0), parameters or 0, tied=blueprint.tied)
    return Subject(_with_active(variant, stated), tuple(notes))


def config_description(
    blueprint: Blueprint, stated: Stated, quants: Sequence[str], engine: EngineRules
) -> Description:
    """For the planner: the GGUF files that the model could be converted to."""
    variants = []
    notes = [f"{blueprint.source} is approximate: its size comes from its parameters."]
    # A model that is published in 4-bit floats gains nothing from a larger quant.
    native = known_quant(blueprint.stored_as) if blueprint.stored_as.endswith("fp4") else None
    for quant in quants or ([native] if native else _PLANNED_QUANTS):
        usual = None if quant == native else Format(quant, bits_per_weight(quant))
        wanted = stated._replace(format=usual)
        variant, more = config_subject(blueprint, wanted, engine)
        assert isinstance(variant, Variant)
        variants.append(variant.replace(tag=f"{blueprint.source}:{quant}"))
        notes += more
    return Description(name=blueprint.source, variants=tuple(variants), notes=tuple(notes))


def _own_format(blueprint: Blueprint, engine: EngineRules, parameters: int | None) -> Format:
    if found := find_format(blueprint.stored_as, engine):
        if parameters and found.name in table("formats")["safetensors"]:
            share = min(_unquantized(blueprint, found, parameters) / parameters, 1)
            return found._replace(bits=16 * share + found.bits * (1 - share))
        return found
    reader = engine_for(blueprint.stored_as)
    if reader and (foreign := find_format(blueprint.stored_as, reader)):
        return at_least(int(foreign.bits), engine)
    raise BadInputError(
        f"{blueprint.source} is quantized as '{blueprint.stored_as}', whose size is not known. "
        "Add --quant with the bits for each weight, or --weights with the size of the files."
    )


def _unquantized(blueprint: Blueprint, stored: Format, parameters: int) -> int:
    """A checkpoint keeps its token tables at 16 bits, and one in MXFP4 all but its experts."""
    keys = Keys(blueprint.metadata)
    if stored.name == "MXFP4" and (routed := routed_parameters(keys)):
        return max(parameters - routed, 0)
    return (1 if blueprint.tied else 2) * blueprint.vocab_size * keys.number("embedding_length")


def _with_active(variant: Variant, stated: Stated) -> Variant:
    active = stated.active(variant.weights.parameters)
    return variant.replace(weights=variant.weights.replace(active_parameters=active))
