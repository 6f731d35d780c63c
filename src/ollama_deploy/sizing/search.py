"""Find the best proposal that fits, noting why each better one does not.

Plans are ranked term by term, and every term costs memory. So the best plan is reached from the
cheapest by raising one term after another as far as it will go, with no backtracking. Until the
draft, the quant and the cache type have their turn, whichever is cheapest stands in.
"""

from collections.abc import Callable, Iterable, Sequence
from math import floor
from typing import Any

from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import BATCHES, SizedModel
from ollama_deploy.sizing.problem import Outcome, Problem, Proposal
from ollama_deploy.sizing.speed import draft_gain, weight_reads
from ollama_deploy.units import format_bytes, format_count, format_tokens

WORKING_CONTEXT = 65536  # worth more than a better quant; what coding agents ask for
_DRAFT_WITH_OFFLOAD = "its gain with weights in RAM is not known; set draft to a number to try it"


class PlanSearch:
    def __init__(self, problem: Problem, keep: Sequence[tuple[SizedModel, ...]] = ()) -> None:
        """`keep` holds, for each model, the quants to stay with if one of them fits."""
        self._problem, self._least_speed = problem, problem.request.speed_floor
        self.rejected: dict[str, str] = {}  # the reason, for each better candidate
        self._cache_types = problem.cache_types  # those that are still open
        self.best: Outcome = self._judge(problem.cheapest())
        if self.best.shortfall:
            return
        for index, quants in enumerate(keep):
            if quants:
                self._keep(index, quants)
        balanced: list[Callable[[], None]] = [
            self._reach_working_context,
            self._start_drafting,
            self._raise_quant,
            self._raise_context,
            self._raise_slots,
            self._raise_cache_type,
            self._raise_batch,
        ]
        first = {
            "quality": self._raise_quality,
            "context": self._raise_context,
            "concurrency": self._raise_slots,
            "speed": self._raise_speed,
        }.get(problem.request.priority, balanced[0])
        for term in dict.fromkeys([first, *balanced]):
            term()

    def _changed(self, index: int, **choices: Any) -> Proposal:
        picks = list(self.best.proposal.picks)
        picks[index] = picks[index]._replace(**choices)
        return self.best.proposal._replace(picks=tuple(picks))

    def _judge(self, proposal: Proposal) -> Outcome:
        return self._problem.judge_cheaply(proposal, self._cache_types)

    def _objection(self, outcome: Outcome, may_spill: bool = False) -> str | None:
        """Weights in RAM cost far more speed than any term but the first is worth."""
        if outcome.shortfall:
            return outcome.shortfall.reason
        for index in range(len(outcome.loads) if outcome.spilled_bytes and not may_spill else 0):
            before, after = self.best.spill(index).size_bytes, outcome.spill(index).size_bytes
            if after > before:
                more = format_bytes(after - before) + (" more" if before else "")
                return f"it would put {more} of the weights in RAM, which is slower"
        return None

    def _slowness(self, outcome: Outcome, index: int) -> str | None:
        speed = self._problem.expected_speed(outcome, index) if self._least_speed else None
        if speed is None or speed >= self._least_speed:
            return None
        return (
            f"it would generate about {floor(speed * 10) / 10:g} tokens/s, "
            f"under the minimum speed of {self._least_speed:g}"
        )

    def _accept(
        self, proposal: Proposal, candidate: str | None = None, *, may_spill: bool = False
    ) -> bool:
        outcome = self._judge(proposal)
        if (objection := self._objection(outcome, may_spill)) is None:
            self.best = outcome
        elif candidate:
            self.rejected.setdefault(candidate, objection)
        return objection is None

    def _keep(self, index: int, quants: tuple[SizedModel, ...]) -> None:
        """Unless they would be the reason for offloading, or miss a speed that was asked for."""
        outcome = self._judge(self._changed(index, quants=quants))
        if self._objection(outcome, may_spill=bool(self.best.spill(index).size_bytes)):
            return
        if self._problem.request.min_speed is None or self._fast_enough(index, quants):
            self.best = outcome

    def _fast_enough(self, index: int, quants: Iterable[SizedModel]) -> tuple[SizedModel, ...]:
        outcomes = {quant: self._judge(self._changed(index, quants=(quant,))) for quant in quants}
        return tuple(
            quant
            for quant, outcome in outcomes.items()
            if not (outcome.shortfall or self._slowness(outcome, index))
        )

    def _reach_working_context(self) -> None:
        self._raise_context(up_to=WORKING_CONTEXT)

    def _raise_context(self, up_to: int | None = None) -> None:
        """Models climb in step, so that one resident model cannot starve another."""
        steps = sorted(
            (context, index)
            for index, model in enumerate(self._problem.models)
            for context in model.contexts
            if context > self.best.proposal.picks[index].context and context <= (up_to or context)
        )
        longest = {index: context for context, index in steps}
        picks = enumerate(self.best.proposal.picks)
        at_top = tuple(pick._replace(context=longest.get(i, pick.context)) for i, pick in picks)
        if not steps or self._accept(self.best.proposal._replace(picks=at_top)):
            return  # On a roomy machine, that spares the climb.
        stuck: set[int] = set()
        for context, index in steps:
            if index in stuck or not self._accept(
                self._changed(index, context=context),
                self._about(index, f"{format_tokens(context)} tokens"),
                may_spill=context <= WORKING_CONTEXT and self._problem.request.priority != "speed",
            ):
                stuck.add(index)

    def _start_drafting(self) -> None:
        for index, pick in enumerate(self.best.proposal.picks):
            drafting = tuple(quant for quant in pick.quants if quant.draft_tokens)
            if drafting in ((), pick.quants):
                continue
            candidate = self._about(index, "drafting")
            if self.best.spill(index).size_bytes:
                self.rejected[candidate] = _DRAFT_WITH_OFFLOAD
            else:
                self._accept(self._changed(index, quants=drafting), candidate)

    def _raise_quality(self) -> None:
        """The chosen quant's other files stay open, since one of them may draft."""
        picks = self.best.proposal.picks
        self._raise_quant()
        for index, pick in enumerate(picks):
            chosen = self.best.loads[index].model.variant.quant
            alike = (quant for quant in pick.quants if quant.variant.quant == chosen)
            if usable := self._fast_enough(index, alike):
                self._accept(self._changed(index, quants=usable))

    def _raise_quant(self) -> None:
        """The best that is fast enough, or else the fastest."""
        for index, pick in enumerate(self.best.proposal.picks):
            where, too_slow = f"at {format_tokens(pick.context)} tokens, ", []
            for quant in pick.quants:
                outcome, tag = self._judge(self._changed(index, quants=(quant,))), quant.variant.tag
                if objection := self._objection(outcome):
                    self.rejected.setdefault(tag, where + objection)
                elif slowness := self._slowness(outcome, index):
                    self.rejected.setdefault(tag, slowness)
                    too_slow.append(outcome)
                else:
                    break
            else:
                outcome = max(too_slow, key=lambda o: self._problem.expected_speed(o, index) or 0)
            self.best = outcome
            self.rejected.pop(outcome.loads[index].model.variant.tag, None)

    def _raise_speed(self) -> None:
        """Of all the choices, only the weights and the draft change a request's first tokens."""
        for index, pick in enumerate(self.best.proposal.picks):
            hardware = self._problem.models[index].hardware
            reads = {quant: _bytes_for_a_token(quant, hardware) for quant in pick.quants}
            for least in sorted(set(reads.values())):
                fastest = tuple(quant for quant in reads if reads[quant] == least)
                if self._accept(self._changed(index, quants=fastest), fastest[0].variant.tag):
                    break
            for quant in sorted(reads, key=reads.__getitem__):
                if reads[quant] > least:
                    more = format_bytes(int(reads[quant] - least))
                    reason = f"it is slower: each token reads {more} more"
                    self.rejected.setdefault(quant.variant.tag, reason)
            for quant in fastest:
                self.rejected.pop(quant.variant.tag, None)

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
                if 2 * pick.batch != batch or batch > pick.context or model.needs_whole_input():
                    continue
                limit = model.batch_limit(pick.context, self._problem.models[index].hardware)
                if limit and batch > limit.batch:
                    self.rejected[candidate] = limit.reason
                else:
                    self._accept(self._changed(index, batch=batch), candidate)

    def _about(self, index: int, choice: str) -> str:
        models = self._problem.request.models
        return f"{models[index].name} with {choice}" if len(models) > 1 else choice


def _bytes_for_a_token(model: SizedModel, hardware: Hardware) -> float:
    """Drafting gets several tokens out of one pass through the weights."""
    reads = weight_reads(model.variant)
    return reads.weights_bytes / (draft_gain(reads, hardware).expected if model.draft_tokens else 1)
