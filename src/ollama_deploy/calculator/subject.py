"""Settle the size of the weights, from what was read and what the user states."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ollama_deploy.calculator.checkpoint import SavedModel
from ollama_deploy.calculator.engines import EngineRules, Format, at_least, engine_for, find_format
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import Blueprint
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.quants import bits_per_weight, known_quant, nominal_bits
from ollama_deploy.models.shares import Makeup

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
    return _checkpoint_subject(SavedModel(blueprint), stated, engine)


def config_description(
    blueprint: Blueprint, stated: Stated, quants: Sequence[str], engine: EngineRules
) -> Description:
    """For the planner: the GGUF files that the model could be converted to."""
    checkpoint, variants = SavedModel(blueprint), []
    notes = [f"{blueprint.source} is approximate: its size comes from its parameters."]
    # A model that is published in 4-bit floats gains nothing from a larger quant.
    native = known_quant(checkpoint.stored_as) if checkpoint.stored_as.endswith("fp4") else None
    for quant in quants or ([native] if native else _PLANNED_QUANTS):
        wanted = stated._replace(format=Format(quant, bits_per_weight(quant)))
        variant, more = _checkpoint_subject(checkpoint, wanted, engine)
        assert isinstance(variant, Variant)
        variants.append(variant.replace(tag=f"{blueprint.source}:{quant}"))
        notes += (note for note in more if note not in notes)
    return Description(name=blueprint.source, variants=tuple(variants), notes=tuple(notes))


def _checkpoint_subject(checkpoint: SavedModel, stated: Stated, engine: EngineRules) -> Subject:
    blueprint, notes = checkpoint.blueprint, []
    kept = _kept_format(checkpoint.stored_as, engine)
    if stated.format is None and stated.weights_bytes is None:
        own = kept or _converted_format(checkpoint, engine)
        stated = stated._replace(format=own)
        notes.append(f"The weights are taken to be {own.name}; --quant changes that.")
    parameters = stated.parameters or checkpoint.parameters or 0
    has_experts = any(layer.is_sparse for layer in blueprint.layers)
    if not parameters and (has_experts or not stated.weights_bytes):
        raise BadInputError(
            f"The parameters of this model ({blueprint.architecture}) cannot be counted from "
            f"{blueprint.source}. Add --params with the figure from its model card, such as 27B."
        )
    notes += _count_notes(checkpoint, stated.parameters)

    shape = Variant.weightless(blueprint.source, blueprint.metadata, blueprint.vocab_size)
    asked = stated.format.name if stated.format and not stated.weights_bytes else None
    if kept and asked in (kept.name, blueprint.precision.method.upper()):
        weights = checkpoint.weights(parameters, in_gguf=engine.is_llama_cpp)
        variant = shape.replace(
            quant=asked, weights=weights, file_bytes=weights.total_bytes, approximate=True
        )
        notes += _mix_notes(checkpoint)
    else:
        # Converters leave the towers at 16 bits. A stated figure is taken to cover them.
        towers = 0 if stated.parameters or stated.weights_bytes else checkpoint.tower_parameters
        quant, text_bytes = stated.sized(parameters - towers)
        makeup = Makeup(tied=blueprint.tied, tower_bytes=2 * towers)
        variant = shape.made_of(makeup, quant, text_bytes + makeup.tower_bytes, parameters)
    return Subject(_with_active(variant, stated), tuple(notes))


def _kept_format(stored_as: str, engine: EngineRules) -> Format | None:
    """The checkpoint's own format, if the engine holds each matrix as wide as it is stored."""
    found = find_format(stored_as, engine)
    integers = re.fullmatch(r"(\d+)bit", stored_as)
    if integers and engine.formats[0] == "safetensors":
        return found or Format(f"INT{integers[1]}", int(integers[1]))
    return None if integers and engine.formats[0] != "mlx" else found


def _converted_format(checkpoint: SavedModel, engine: EngineRules) -> Format:
    stored_as = checkpoint.stored_as
    reader = engine_for(stored_as)
    if reader and (foreign := find_format(stored_as, reader)):
        return find_format(stored_as, engine) or at_least(int(foreign.bits), engine)
    raise BadInputError(
        f"{checkpoint.blueprint.source} is quantized as '{stored_as}', whose size is not known. "
        "Add --quant with the bits for each weight, or --weights with the size of the files."
    )


def _count_notes(checkpoint: SavedModel, stated: int | None) -> Iterator[str]:
    counted, towers = checkpoint.parameters, checkpoint.tower_parameters
    if counted and not stated:
        part = f", {towers / 1e9:.2f}B of them for vision or audio" if towers else ""
        part += ", without a tower whose shape is not given" if checkpoint.lacks_a_tower else ""
        yield f"{counted / 1e9:.2f}B parameters were counted{part}; --params sets it."
    elif counted and stated and max(stated / counted, counted / stated) >= _FAR_OFF:
        yield (
            f"--params is {stated / 1e9:g}B, but {counted / 1e9:.2f}B parameters were counted. "
            "Give the total: for a mixture of experts, that includes every expert."
        )


def _mix_notes(checkpoint: SavedModel) -> Iterator[str]:
    if len(checkpoint.mix) < 2:
        return
    if checkpoint.parameters is None:
        yield (
            "This model's layout is not known, so more of it may be unquantized than is assumed. "
            "--weights gives the size of its files."
        )
        return
    parts = (
        f"{count / 1e9:.2f}B in {name.upper()}" for name, count in checkpoint.mix.most_common()
    )
    yield f"The checkpoint mixes precisions: {', '.join(parts)}."


def _with_active(variant: Variant, stated: Stated) -> Variant:
    active = stated.active(variant.weights.parameters)
    return variant.replace(weights=variant.weights.replace(active_parameters=active))
