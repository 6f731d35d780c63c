"""The bytes that generating one token reads from memory."""

from typing import NamedTuple

from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.cache import filled_bytes
from ollama_deploy.sizing.geometry import Geometry
from ollama_deploy.sizing.keys import Keys
from ollama_deploy.sizing.parameters import routed_parameters


class Reads(NamedTuple):
    weights_bytes: float
    cache_bytes: float = 0
    sparse: bool = False  # a mixture of experts


def token_reads(variant: Variant, geometry: Geometry, depth: int, cache_type: str) -> Reads | None:
    """None for a model that writes no text, and so has no speed."""
    if variant.embedding or geometry.kind.encoder:
        return None
    return weight_reads(variant)._replace(cache_bytes=filled_bytes(geometry, depth, cache_type))


def weight_reads(variant: Variant) -> Reads:
    """The file's bytes times the active share of its parameters, as in the calibration."""
    weights = variant.weights
    # Beyond its token table, a model's lookup tables are read a row at a time.
    tables_bytes = weights.tied_output_bytes and weights.input_bytes - weights.tied_output_bytes
    text_bytes = weights.total_bytes - weights.projector_bytes - tables_bytes
    share = _active_share(variant)
    return Reads(text_bytes * share, sparse=share < 1)


def _active_share(variant: Variant) -> float:
    weights, keys = variant.weights, Keys(variant.metadata)
    if weights.active_parameters:
        return weights.active_parameters / weights.parameters
    used, experts = keys.number("expert_used_count"), keys.number("expert_count")
    if not 0 < used < experts:
        return 1
    routed = weights.expert_parameters or routed_parameters(keys)
    idle = routed * (1 - used / experts)
    # The token table is only looked up, unless it is also the output layer. Where there is no
    # tensor table to tell, that goes by the family: Gemma is the one that ties its large models.
    tied = (
        keys.architecture.startswith("gemma") if variant.approximate else weights.tied_output_bytes
    )
    if not tied:
        idle += variant.vocab_size * keys.number("embedding_length")
    # Keys that overstate the experts cannot make the model sparser than its routing.
    return max(1 - idle / max(weights.parameters, 1), used / experts)
