"""For each served name: the hosts that serve it, and what a client can count on from them all."""

from collections.abc import Iterable
from typing import NamedTuple

from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway.roster import Member, MemberModel
from ollama_deploy.models.names import stored_name


class PoolSeat(NamedTuple):
    member: Member
    model: MemberModel


class Pool(Frozen):
    seats: tuple[PoolSeat, ...]  # the smallest context first

    @property
    def model(self) -> MemberModel:
        """The one that is advertised: a prompt that fits it fits every host."""
        return self.seats[0].model

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def context(self) -> int:
        return self.model.context

    @property
    def quant(self) -> str:
        return self.model.quant

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(member for member, _ in self.seats)

    @property
    def slots(self) -> int:
        return sum(model.slots for _, model in self.seats)

    @property
    def capabilities(self) -> tuple[str, ...]:
        return tuple(
            capability
            for capability in self.model.capabilities
            if all(capability in model.capabilities for _, model in self.seats)
        )

    @property
    def weights_agree(self) -> bool:
        return len({model.weights for _, model in self.seats}) == 1


def pools(members: Iterable[Member]) -> tuple[Pool, ...]:
    """In the order of their names, whatever the order of the members."""
    seats: dict[str, list[PoolSeat]] = {}
    for member in members:
        for model in member.models:
            seats.setdefault(stored_name(model.name), []).append(PoolSeat(member, model))
    found = (Pool(seats=tuple(sorted(group, key=_smallest_first))) for group in seats.values())
    return tuple(sorted(found, key=lambda pool: pool.name.lower()))


def _smallest_first(seat: PoolSeat) -> tuple[int, str]:
    return seat.model.context, seat.member.host
