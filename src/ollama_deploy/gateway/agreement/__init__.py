"""One name, one model: choose the weights for each name that hosts behind one gateway share.

Each name is first limited to the weights that all of its hosts allow, and then, one name at a time,
to one of them. The smallest stands in for a name that is still open, so no choice is taken back.
"""

from collections.abc import Collection, Iterable, Mapping

from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway.agreement.notes import term_for
from ollama_deploy.gateway.agreement.offers import Offer, OfferedModel
from ollama_deploy.gateway.agreement.refusals import DisagreementError, no_fit, require_one_model
from ollama_deploy.gateway.agreement.sharing import SharedName, planned_by, served_by, shared_names
from ollama_deploy.gateway.agreement.terms import Limits, Term
from ollama_deploy.gateway.roster import Member
from ollama_deploy.sizing.plan import Plan

_IN_ANOTHER_BATCH = "is in another batch"


class HostVerdict(Frozen):
    terms: tuple[Term, ...] = ()
    refusal: str | None = None


def agree(
    offers: Mapping[str, Offer],
    members: Iterable[Member] = (),
    settled: Mapping[str, Offer] | None = None,
    waiting: Collection[str] = (),
) -> dict[str, HostVerdict]:
    """For the hosts behind one gateway. A member that makes no offer stays as it is.

    So do the hosts of earlier batches, which are `settled`. Those `waiting` are in later ones.
    """
    stored, open_offers = {member.host: member for member in members}, dict(offers)
    fixed = [
        m for h, offer in (settled or {}).items() for m in planned_by(h, offer, _IN_ANOTHER_BATCH)
    ]
    for host in sorted(stored.keys() - {*offers, *(settled or {})}):
        why = _IN_ANOTHER_BATCH if host in waiting else "is not in this run"
        fixed += served_by(stored[host], why)
    refused: dict[str, HostVerdict] = {}
    while True:
        try:
            return refused | _Negotiation(open_offers).verdicts(shared_names(open_offers, fixed))
        except DisagreementError as error:
            for host in error.hosts:  # It goes on serving what it has, under its other names too.
                refused[host] = HostVerdict(refusal=str(error))
                del open_offers[host]
                fixed += served_by(stored[host], "was refused") if host in stored else ()


class _Negotiation:
    def __init__(self, offers: Mapping[str, Offer]) -> None:
        self._limits: dict[str, Limits] = {host: {} for host in offers}
        self._plans = {host: offer.plan for host, offer in offers.items()}  # within those

    def verdicts(self, names: list[SharedName]) -> dict[str, HostVerdict]:
        for shared in names:
            require_one_model(shared)
        for shared in names:
            self._narrow(shared, shared.common)
        terms: dict[str, list[Term]] = {host: [] for host in self._plans}
        for shared in names:
            weights = self._choose(shared)
            self._narrow(shared, {weights})
            for entry in shared.entries:
                terms[entry.host].append(term_for(shared, entry, weights))
        return {host: HostVerdict(terms=own) for host, own in terms.items()}

    def _choose(self, shared: SharedName) -> str:
        """As a host keeps a quant that it has: if it fits, and does not slow any host down."""
        ranked, fitting = self._ranked(shared), []
        for weights in ranked:
            plans = self._plans_with(shared, {weights})
            if all(plan.fits for plan in plans.values()):
                if not any(_is_slower(plans[e.host], e.offer) for e in shared.entries):
                    return weights
                fitting.append(weights)
        return (fitting or ranked)[0]

    def _ranked(self, shared: SharedName) -> list[str]:
        """After what is deployed, the smallest that any host would choose, since a larger one
        costs that host context or speed. Then those nearest to it, the smaller ones first."""
        wishes = [(entry, entry.chosen_in(self._plans[entry.host])) for entry in shared.entries]
        deployed = {shared.weights(e, v) for e, v in wishes if v.tag in e.offer.deployed_tags}
        wished = {shared.weights(entry, variant) for entry, variant in wishes}
        options = shared.options[shared.entries[0].host]
        sizes = {weights: options[weights].file_bytes for weights in shared.common}
        least = min(sizes[weights] for weights in wished)

        def rank(weights: str) -> tuple[object, ...]:
            excess = sizes[weights] - least
            return weights not in deployed, excess > 0, abs(excess), weights not in wished, weights

        return sorted(shared.common, key=rank)

    def _narrow(self, shared: SharedName, weights: Collection[str]) -> None:
        plans = self._plans_with(shared, weights)
        if misfits := {host: plan for host, plan in plans.items() if not plan.fits}:
            raise no_fit(shared, misfits)
        self._plans |= plans
        self._limits |= {e.host: self._limits_with(shared, e, weights) for e in shared.entries}

    def _plans_with(self, shared: SharedName, weights: Collection[str]) -> dict[str, Plan]:
        def plan_of(entry: OfferedModel) -> Plan:
            limits, last = self._limits_with(shared, entry, weights), self._plans[entry.host]
            return last if entry.offer.keeps_to(limits, last) else entry.offer.plan_within(limits)

        return {entry.host: plan_of(entry) for entry in shared.entries}

    def _limits_with(
        self, shared: SharedName, entry: OfferedModel, weights: Collection[str]
    ) -> Limits:
        files = [v.weights_id for v in entry.allowed if shared.weights(entry, v) in weights]
        return {**self._limits[entry.host], entry.key: files}


def _is_slower(made: Plan, offer: Offer) -> bool:
    """With more weights in RAM than its own plan, or newly under a speed that was asked for."""

    def misses(plan: Plan, index: int) -> bool:
        rate = plan.models[index].tokens_per_second
        return bool(rate and rate.expected < (offer.request.min_speed or 0))

    return any(
        model.offloaded_bytes > offer.plan.models[index].offloaded_bytes
        or misses(made, index) > misses(offer.plan, index)
        for index, model in enumerate(made.models)
    )
