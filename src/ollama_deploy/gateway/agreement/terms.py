"""The weights that a host has agreed to serve, and how every later plan of the run keeps to them.

They limit the descriptions and not the request. So the record's digest is that of a host with no
gateway, and the next run keeps the deployed plan without knowing why it was chosen.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ollama_deploy.deploy.planning import DoesNotFitError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Description
from ollama_deploy.models.names import stored_name
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.planner import served_name
from ollama_deploy.sizing.twins import first_twins
from ollama_deploy.units import format_list

RULE = "Behind a gateway, a name is the same model on every host."
Limits = Mapping[str, Collection[str]]  # by a served name's `stored_name`, its `weights_id`s


class Term(Frozen):
    name: str  # the served one
    weights: str
    quant: str
    hosts: tuple[str, ...]  # the others that serve it
    note: str  # for the plan


def limits_of(terms: Sequence[Term]) -> Limits:
    return {stored_name(term.name): [term.weights] for term in terms}


def limited(
    models: Sequence[ModelRequest], descriptions: Sequence[Description], limits: Limits
) -> list[Description]:
    """Names that would share a runner go on sharing it, where their limits allow."""
    own = [set(limits.get(stored_name(served_name(model)), ())) for model in models]
    firsts = first_twins(models, [found.replace(agreed=()) for found in descriptions])

    def agreed(index: int) -> tuple[str, ...]:
        twins = [limit for at, limit in enumerate(own) if limit and firsts[at] == firsts[index]]
        return tuple(sorted((twins and set.intersection(*twins)) or own[index]))

    return [found.replace(agreed=agreed(index)) for index, found in enumerate(descriptions)]


@contextmanager
def explaining(terms: Sequence[Term]) -> Iterator[None]:
    """Add to a refusal why no smaller quant was tried."""
    try:
        yield
    except DoesNotFitError as error:
        if not terms:
            raise
        held = (f"{t.name} is held to {t.quant}, to match {format_list(t.hosts)}." for t in terms)
        remedy = (
            "Run again with all of those hosts, so that they agree anew. If this comes back, give "
            "them all a smaller `quant`, or give this host's model a `serve_as` of its own."
        )
        refusal = " ".join(filter(None, [error.plan.refusal, *held, remedy]))
        plan = error.plan.replace(refusal=refusal)
        raise DoesNotFitError(plan, error.hardware, error.notes) from error
