"""Which of the catalogue's models have what is wanted, and the best plan of each on a machine."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ollama_deploy.models.catalogue import listed_names
from ollama_deploy.models.describe import describe_models
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import SizedModel, variant_geometry
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest


class Listed(NamedTuple):
    description: Description
    variant: Variant  # that the name pulls, or else the first that is as wanted
    trained_context: int | None

    @property
    def parameters(self) -> int:
        return self.variant.weights.parameters


def listed(request: PlanRequest, capabilities: Collection[str]) -> Iterator[Listed]:
    """The request's one model stands for each name of the catalogue in turn."""
    (wanted,) = request.models
    asks = [wanted.replace(name=name.removesuffix(":latest")) for name in listed_names()]
    engine = Engine("ollama", request.ollama_version)
    for found in describe_models(asks, offline=True, ollama_version=request.ollama_version):
        variants = (v for v in found.variants if not wanted.quant or v.quant in wanted.quant)
        able = (v for v in variants if not wanted.draft or SizedModel(v, engine).can_draft)
        if (variant := next(able, None)) and set(capabilities) <= set(variant.capabilities):
            trained = variant_geometry(variant).trained_context
            if (wanted.context or wanted.min_context or 0) <= (trained or 0):
                yield Listed(found, variant, trained)


def best_plan(request: PlanRequest, model: Listed, hardware: Hardware) -> Plan | None:
    """None if it does not fit."""
    asked = request.replace(models=(request.models[0].replace(name=model.description.name),))
    chosen = plan(asked, [model.description], hardware, remedy=False)
    return chosen if chosen.fits else None


def reaches(model: PlannedModel, tokens_per_second: float) -> bool:
    rate = model.tokens_per_second
    return (rate.expected if rate else 0) >= tokens_per_second
