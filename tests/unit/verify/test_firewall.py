"""Judging the kernel's tables, as nft lists them."""

import pytest

from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.problems import find_problems
from tests.unit.deploy.builders import deployment
from tests.unit.strix_halo.machines import tuned

LISTING = """\
table inet ollama_deploy { # progname (null)
flags owner

chain input {
type filter hook input priority filter - 10; policy accept;
tcp dport 11434 jump allowed
}

chain forward {
type filter hook forward priority filter - 10; policy accept;
oifname "ollama0" tcp dport 11434 jump allowed
}

chain allowed {
iifname "lo" accept
ip saddr 192.0.2.7 accept
ip6 saddr fd00::/64 accept
ip6 saddr ::ffff:192.0.2.8 accept
drop
}
}"""
UNOWNED = LISTING.replace("flags owner", "")


def problems(*listings, allow_from=("192.0.2.7", "fd00::/64", "::ffff:192.0.2.8")):
    planned = deployment(tuned(), models=["qwen3:8b"], allow_from=list(allow_from))
    evidence = Evidence(
        pid=7,
        version=planned.installation.version,
        listeners=[],
        environment=planned.environment.public,
        firewall={f"table_{n}": listing.splitlines() for n, listing in enumerate(listings)},
    )
    return [problem for problem in find_problems(planned, evidence) if "firewall" in problem]


@pytest.mark.parametrize("listings", [[LISTING], [LISTING, LISTING], [UNOWNED, LISTING]])
def test_the_planned_rules_pass_in_the_spelling_of_nft(listings):
    assert problems(*listings) == []


def test_a_private_server_needs_no_table():
    assert problems(allow_from=()) == []


@pytest.mark.parametrize(
    ("listings", "said"),
    [
        ([], "is not in the kernel"),
        ([UNOWNED], "a flush of the ruleset would open port 11434"),
        ([LISTING.replace("drop", "")], "lacks `drop`"),
        ([LISTING.replace("0.2.7", "0.0.0/8")], "has `ip saddr 192.0.0.0/8 accept`, and lacks"),
        ([LISTING.replace("\ntcp dport 11434", "\ntcp dport 80")], "has `tcp dport 80 jump"),
        ([LISTING.replace("drop", "").replace("\niifname", "\ndrop\niifname")], "another order"),
        ([LISTING, UNOWNED.replace("0.2.7", "0.2.9")], "table_1, differs from the plan"),
        ([LISTING, LISTING.replace("owner", "dormant")], "has `flags dormant`"),
    ],
)
def test_anything_else_fails(listings, said):
    [found] = problems(*listings)
    assert said in found
    assert found.endswith("Run site.yml to bring it back to the plan.")
