"""A roster in HAProxy's terms. The labels are what the log and the metrics show."""

import ipaddress
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ollama_deploy.gateway.credentials import relay_identity
from ollama_deploy.gateway.pools import Pool, pools
from ollama_deploy.gateway.roster import Member

_SLOWEST_TOKENS_PER_SECOND = 10  # of a prompt, on a CPU
_LONGEST_REPLY_SECONDS = 3600  # one that is not streamed is silent until it ends


class RelayLink(NamedTuple):
    """A way to reach a member.

    HAProxy resolves a name either as the system does, but only at a reload, or all the time, but
    by DNS alone (no /etc/hosts, no search domain). So a name gets one link of each kind, and the
    second stands by until the first fails.
    """

    label: str
    member: Member
    stands_by_for: str | None = None

    @property
    def identity(self) -> str:
        return relay_identity(self.member.host)

    @property
    def slots(self) -> int:
        return sum(model.slots for model in self.member.models) or 1


class PoolBackend(NamedTuple):
    label: str
    pool: Pool
    slots: dict[str, int]  # by link, the smallest context first

    @property
    def wait_seconds(self) -> int:
        """The longest silence: a restart and its verification, a load, a prompt and a reply."""
        return _LONGEST_REPLY_SECONDS + max(
            2 * model.load_seconds + model.context // _SLOWEST_TOKENS_PER_SECOND
            for _, model in self.pool.seats
        )


def relay_links(members: Iterable[Member]) -> dict[str, RelayLink]:
    """By label, in the order of the hosts' names."""
    links: dict[str, RelayLink] = {}
    for member in sorted(members, key=lambda member: member.host):
        label = _label(member.host, taken={*links, "none"})
        links[label] = RelayLink(label, member)
        if not _is_address(member.address):
            standby = _label(f"{label}.dns", taken=links)
            links[standby] = RelayLink(standby, member, stands_by_for=label)
    return links


def spare_labels(links: Collection[str]) -> dict[str, str]:
    """For each link, the server by which it is used while no host of a backend serves.

    >>> spare_labels(["a", "a.spare"])
    {'a': 'a.spare_', 'a.spare': 'a.spare.spare'}
    """
    return {label: _label(f"{label}.spare", taken=links) for label in links}


def pool_backends(members: Sequence[Member]) -> list[PoolBackend]:
    links = relay_links(members).values()
    backends: dict[str, PoolBackend] = {}
    for pool in pools(members):
        label = _label(pool.name, taken=backends)
        slots = {
            link.label: model.slots
            for member, model in pool.seats
            for link in links
            if link.member.host == member.host
        }
        backends[label] = PoolBackend(label, pool, slots)
    return list(backends.values())


def _label(name: str, taken: Iterable[str]) -> str:
    """
    >>> _label("hf.co/a/b:Q4_0", taken=()), _label("a/b:1", taken=["a_b:1"])
    ('hf.co_a_b:Q4_0', 'a_b:1_')
    """
    label = re.sub(r"[^\w.:-]", "_", name, flags=re.ASCII)
    return _label(f"{label}_", taken) if label in taken else label


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
