"""Compare the rules that the kernel holds with the plan's."""

import ipaddress
import re
from collections.abc import Iterable, Iterator

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.files import template
from ollama_deploy.verify.evidence import Evidence

OWNED = "flags owner"


def firewall_problems(deployment: Deployment, evidence: Evidence) -> Iterator[str]:
    """A packet must pass every table, so a stale copy beside ours can shut a client out."""
    if not deployment.service.firewall:
        return
    planned = _rules(template("firewall.nft").render(dict(deployment)).splitlines())
    for name, lines in evidence.firewall.items():
        if (loaded := _rules(lines)) != planned:
            found = [f"has `{rule}`" for rule in loaded if rule not in planned]
            found += [f"lacks `{rule}`" for rule in planned if rule not in loaded]
            difference = ", and ".join(found) or "has the rules in another order"
            yield f"The firewall's table, inet {name}, differs from the plan: it {difference}."
    yield from firewall_faults(evidence, deployment.bind.port)


def firewall_faults(evidence: Evidence, port: int) -> Iterator[str]:
    """What is wrong whoever is to be let in."""
    if not evidence.firewall:
        yield (
            "The firewall's table, inet ollama_deploy, is not in the kernel, so nothing keeps "
            f"strangers from port {port}."
        )
    elif not any(OWNED in lines for lines in evidence.firewall.values()):
        yield (
            "ollama-firewall.service does not hold the firewall's table, so a flush of the "
            f"ruleset would open port {port} to anyone."
        )


def _rules(lines: Iterable[str]) -> list[str]:
    """In one spelling for our file and for nft's listing, without the table's name and owner.

    >>> _rules(["table inet a { # progname b", "", "  ip6 saddr fd00:0::1 accept  # a client"])
    ['ip6 saddr fd00::1/128 accept']
    """
    bare = (line.partition("#")[0].strip() for line in lines)
    return [
        re.sub(r"(?<=saddr )[\da-f.:/]+(?= )", _network, line)
        for line in bare
        if line not in ("", "}", OWNED) and not line.startswith("table ")
    ]


def _network(found: re.Match[str]) -> str:
    return str(ipaddress.ip_network(found[0], strict=False))
