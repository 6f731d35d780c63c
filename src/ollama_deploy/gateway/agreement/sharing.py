"""The hosts that serve one name, and which of their files are the same weights."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ollama_deploy.gateway.agreement.offers import Offer, OfferedModel
from ollama_deploy.gateway.roster import Member
from ollama_deploy.models.description import Variant
from ollama_deploy.models.names import stored_name


class FixedModel(NamedTuple):
    """What a host serves that this agreement cannot change."""

    host: str
    why: str  # such as "is not in this run"
    name: str
    tag: str
    quant: str
    weights: str
    tailoring: dict[str, str] | None = None  # a roster does not have it


def served_by(member: Member, why: str) -> Iterator[FixedModel]:
    for model in member.models:
        yield FixedModel(member.host, why, model.name, model.tag, model.quant, model.weights)


def planned_by(host: str, offer: Offer, why: str) -> Iterator[FixedModel]:
    for entry, tailoring in zip(offer.entries(host), offer.tailoring, strict=True):
        chosen = entry.own_choice
        weights = _identity(entry, chosen)
        yield FixedModel(host, why, entry.name, chosen.tag, chosen.quant, weights, tailoring)


@dataclass
class SharedName:
    entries: list[OfferedModel] = field(default_factory=list)
    fixed: list[FixedModel] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.entries[0].name

    @property
    def hosts(self) -> list[str]:
        return [each.host for each in self.entries] + [each.host for each in self.fixed]

    @cached_property
    def options(self) -> dict[str, dict[str, Variant]]:
        """By host, what its inventory allows, by weights."""
        return {
            entry.host: {self.weights(entry, each): each for each in reversed(entry.allowed)}
            for entry in self.entries
        }

    @cached_property
    def served(self) -> dict[str, str]:
        """By host, the weights of those that are fixed."""
        return {each.host: self._resolved(each.tag, each.weights) for each in self.fixed}

    @cached_property
    def common(self) -> set[str]:
        """Where the fixed hosts differ among themselves, it is enough to match one."""
        limits = [*self.options.values(), *filter(None, [list(self.served.values())])]
        return set.intersection(*map(set, limits))

    def weights(self, entry: OfferedModel, variant: Variant) -> str:
        weights = self._resolved(variant.tag, _identity(entry, variant))
        if variant.tag not in entry.offer.unread:
            return weights
        # Only the host's store can tell whether that is a copy of what another host has.
        held = (w for w in self._digests.get(stored_name(variant.tag), ()) if _holds(entry, w))
        return next(held, weights)

    def _resolved(self, tag: str, weights: str) -> str:
        """The offline catalogue has no digests. Then a tag is taken for what others know it as."""
        if weights and weights != tag:
            return weights
        return next(iter(self._digests.get(stored_name(tag), ())), stored_name(tag))

    @cached_property
    def _digests(self) -> dict[str, list[str]]:
        known = [(each.tag, each.weights) for each in self.fixed]
        known += [(v.tag, _identity(e, v)) for e in self.entries for v in e.description.variants]
        by_tag: dict[str, list[str]] = {}
        for tag, weights in known:
            if weights.startswith("sha256:"):
                by_tag.setdefault(stored_name(tag), []).append(weights)
        return by_tag


def shared_names(offers: Mapping[str, Offer], fixed: Iterable[FixedModel]) -> list[SharedName]:
    """Those with the least choice come first."""
    names: dict[str, SharedName] = {}
    for host in sorted(offers):
        for entry in offers[host].entries(host):
            names.setdefault(entry.key, SharedName()).entries.append(entry)
    for model in fixed:
        names.get(stored_name(model.name), SharedName()).fixed.append(model)
    shared = (each for each in names.values() if len(each.hosts) > 1)
    return sorted(shared, key=lambda each: not each.fixed)


def _identity(entry: OfferedModel, variant: Variant) -> str:
    manifest = entry.offer.unread.get(variant.tag)
    return f"manifest {manifest}" if manifest else variant.weights_id


def _holds(entry: OfferedModel, weights: str) -> bool:
    return weights in entry.offer.situation.stored_blobs
