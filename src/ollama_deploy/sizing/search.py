"""Find the best proposal that fits, noting why each better one does not.

Plans are ranked term by term, and every term costs memory. So the best plan is reached from the
cheapest by raising one term after another as far as it will go, with no backtracking. Until the
quant and the cache type have their turn, whichever of them is cheapest stands in.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import chain, combinations
from typing import Any

from ollama_deploy.models.description import Description
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.loads import BATCHES, SizedModel
from ollama_deploy.sizing.problem import CONTEXT_LADDER, Outcome, Problem, Proposal
from ollama_deploy.sizing.speed import weight_reads
from ollama_deploy.units import format_bytes, format_count, format_tokens

WORKING_CONTEXT = 65536  # worth more than a better quant; what coding agents ask for
# What a request can give up, least painful first.
_CONCESSIONS = ("cache type", "context", "slots", "residence", "quant")


class PlanSearch:
    def __init__(self, problem: Problem, keep: Sequence[tuple[SizedModel, ...]] = ()) -> None:
        """`keep` holds, for each model, the quants to stay with if one of them fits."""
        self._problem = problem
        self.rejected: dict[str, str] = {}  # the reason, for each better candidate
        self._cache_types = problem.cache_types  # those that are still open
        self.best: Outcome = self._judge(problem.cheapest())
        if self.best.shortfall:
            return
        for index, quants in enumerate(keep):
            if quants:
                self._accept(self._changed(index, quants=quants))
        balanced: dict[str, Callable[[], None]] = {
            "balanced": lambda: self._raise_context(up_to=WORKING_CONTEXT),
            "quality": self._raise_quant,
            "context": self._raise_context,
            "concurrency": self._raise_slots,
        }
        # A priority moves its own term to the front.
        balanced.pop(problem.request.priority, self._raise_speed)()
        for term in (*balanced.values(), self._raise_cache_type, self._raise_batch):
            term()

    def _changed(self, index: int, **choices: Any) -> Proposal:
        picks = list(self.best.proposal.picks)
        picks[index] = picks[index]._replace(**choices)
        return self.best.proposal._replace(picks=tuple(picks))

    def _judge(self, proposal: Proposal) -> Outcome:
        """f16 can be the cheaper: each card reads a quantized layer through an f16 copy of it."""
        failures = []
        for cache_type in self._cache_types:
            outcome = self._problem.judge(proposal._replace(cache_type=cache_type))
            if outcome.shortfall is None:
                return outcome
            failures.append(outcome)
        return failures[0]

    def _accept(self, proposal: Proposal, candidate: str | None = None, where: str = "") -> bool:
        outcome = self._judge(proposal)
        if outcome.shortfall is None:
            self.best = outcome
        elif candidate:
            self.rejected.setdefault(candidate, where + outcome.shortfall.reason)
        return outcome.shortfall is None

    def _raise_context(self, up_to: int | None = None) -> None:
        """Models climb in step, so that one resident model cannot starve another."""
        steps = sorted(
            (context, index)
            for index, model in enumerate(self._problem.models)
            for context in model.contexts
            if context > self.best.proposal.picks[index].context and context <= (up_to or context)
        )
        stuck: set[int] = set()
        for context, index in steps:
            candidate = self._about(index, f"{format_tokens(context)} tokens")
            if index in stuck or not self._accept(self._changed(index, context=context), candidate):
                stuck.add(index)

    def _raise_quant(self) -> None:
        for index, pick in enumerate(self.best.proposal.picks):
            where = f"at {format_tokens(pick.context)} tokens, "
            for quant in pick.quants:
                if self._accept(self._changed(index, quants=(quant,)), quant.variant.tag, where):
                    break

    def _raise_speed(self) -> None:
        """Of all the choices, only the weights change what a request's first token reads."""
        for index, pick in enumerate(self.best.proposal.picks):
            reads = {quant: weight_reads(quant.variant).weights_bytes for quant in pick.quants}
            for least in sorted(set(reads.values())):
                fastest = tuple(quant for quant in reads if reads[quant] == least)
                if self._accept(self._changed(index, quants=fastest), fastest[0].variant.tag):
                    break
            for quant, size in reads.items():
                if size > least:
                    more = format_bytes(int(size - least))
                    self.rejected[quant.variant.tag] = f"it is slower: each token reads {more} more"

    def _raise_slots(self) -> None:
        for slots in self._problem.slot_counts[1:]:
            proposal = self.best.proposal._replace(parallel=slots)
            if not self._accept(proposal, format_count(slots, "slot")):
                break

    def _raise_cache_type(self) -> None:
        self._cache_types = self._cache_types[-1:]
        self._accept(self.best.proposal, f"{self._cache_types[0]} cache")
        self._cache_types = (self.best.proposal.cache_type,)

    def _raise_batch(self) -> None:
        for batch in BATCHES[1:]:
            for index, pick in enumerate(self.best.proposal.picks):
                model, candidate = pick.quants[0], self._about(index, f"batch {batch}")
                if 2 * pick.batch != batch or batch > pick.context or model.variant.embedding:
                    continue
                limit = model.batch_limit(pick.context, self._problem.hardware.backend)
                if limit and batch > limit.batch:
                    self.rejected[candidate] = limit.reason
                else:
                    self._accept(self._changed(index, batch=batch), candidate)

    def _about(self, index: int, choice: str) -> str:
        models = self._problem.request.models
        return f"{models[index].name} with {choice}" if len(models) > 1 else choice


def refusal(problem: Problem, failed: Outcome) -> str:
    """When nothing fits: say what is short, and find the nearest request that would fit."""
    assert failed.shortfall is not None
    subject = " together with ".join(_describe(failed, index) for index in failed.culprits)
    verdict = "does not fit" if failed.shortfall.missing_bytes else "cannot be served"
    return f"{subject} {verdict}: {failed.shortfall.reason}. {_remedy(problem, failed)}"


def _remedy(problem: Problem, failed: Outcome) -> str:
    counts = range(1, len(_CONCESSIONS) + 1)  # give up one thing, then two, and so on
    for given_up in chain.from_iterable(combinations(_CONCESSIONS, count) for count in counts):
        relaxed = _relax(problem, failed, given_up)
        nearest = PlanSearch(relaxed).best
        if nearest.shortfall is None:
            settings = "; ".join(
                _describe(nearest, index)
                for index in range(len(nearest.loads))
                if index in failed.culprits or _describe(nearest, index) != _describe(failed, index)
            )
            swapped = ", none of them resident" if relaxed.residents != problem.residents else ""
            return f"The nearest setting that fits is {settings}{swapped}."
    if failed.shortfall and not failed.shortfall.missing_bytes:
        return "Choose another model, or a newer Ollama."
    weights_bytes = max(failed.loads[index].weights_bytes for index in failed.culprits)
    return (
        f"No smaller setting fits either: the weights alone take {format_bytes(weights_bytes)}. "
        "Choose a smaller model, add a source that has a smaller quant, or free memory or disk."
    )


def _relax(problem: Problem, failed: Outcome, given_up: Collection[str]) -> Problem:
    """The failed proposal as a request, with everything pinned but what is given up."""
    models, descriptions, proposal = [], [], failed.proposal
    shorter = "context" in given_up
    for index, (model, load) in enumerate(zip(problem.request.models, failed.loads, strict=True)):
        found = problem.descriptions[index].variants
        variants = found if "quant" in given_up else (load.model.variant,)
        descriptions.append(Description(name=model.name, variants=variants))
        models.append(
            ModelRequest(
                name=model.name,
                quant=tuple(variant.quant for variant in variants),
                context=None if shorter else proposal.picks[index].context,
                min_context=load.context_granted_for(CONTEXT_LADDER[0]) if shorter else None,
                resident=model.resident and "residence" not in given_up,
            )
        )
    request = problem.request.replace(
        models=tuple(models),
        parallel=None if "slots" in given_up else proposal.parallel,
        kv_cache_type=None if "cache type" in given_up else proposal.cache_type,
    )
    return Problem(request, descriptions, problem.hardware, problem.situation)


def _describe(outcome: Outcome, index: int) -> str:
    load = outcome.loads[index]
    return (
        f"{load.model.variant.tag} ({load.model.variant.quant}, "
        f"{format_tokens(outcome.proposal.picks[index].context)} tokens, "
        f"{format_count(load.setting.parallel, 'slot')}, {load.setting.cache_type} cache)"
    )
