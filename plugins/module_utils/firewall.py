"""Our nftables table, which ollama-firewall.service holds so that no flush can remove it."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager
from pathlib import Path

from .layout import COMPOSE_UNIT, FIREWALL_RULES, UNIT
from .system import attempt, read_text, run

FIREWALL_UNIT = "ollama-firewall.service"
UNIT_FILE = Path("/etc/systemd/system", FIREWALL_UNIT)
LOADED_RULES = Path("/run/ollama-firewall/firewall.nft")  # Its folder lasts as long as the unit.
# The table takes a suffix where the host's own ruleset holds a saved copy of it.
OUR_TABLE = re.compile(r"^table inet (ollama_deploy(?:_[0-9a-f]+)?)$", re.MULTILINE)


def firewall_facts() -> dict[str, list[str]]:
    """The lines of each of our tables, from the kernel. A host with no firewall runs no command."""
    return _tables() if FIREWALL_RULES.exists() or _is_held() else {}


def sync_firewall(check_mode: bool) -> bool:
    """Make the kernel agree with the files, and say whether it differed."""
    if not UNIT_FILE.exists():
        return _sync_without_unit(check_mode)
    is_owned = ["flags owner" in lines for lines in _tables().values()]
    is_due = is_owned != [True] or read_text(LOADED_RULES) != read_text(FIREWALL_RULES)
    if is_due and not check_mode:
        run("systemctl", "start", FIREWALL_UNIT)  # A restart would take the server with it.
        run("systemctl", "reload", FIREWALL_UNIT)
    return is_due


def make_way_for_older_rules(drained: AbstractContextManager[None]) -> None:
    """For a rollback to a server's unit that loads the table itself, and cannot while we own it."""
    if _is_held() and FIREWALL_RULES.exists() and not UNIT_FILE.exists():
        with drained:
            for unit in (UNIT, COMPOSE_UNIT):  # first, so that the port is never open
                attempt("systemctl", "stop", unit)
        run("systemctl", "stop", FIREWALL_UNIT)


def _sync_without_unit(check_mode: bool) -> bool:
    """No firewall is wanted, or a rollback has put back the rules of an earlier ollama-deploy."""
    before, is_held = _tables(), _is_held()
    if check_mode:
        return is_held or bool(before)
    if is_held:
        run("systemctl", "stop", FIREWALL_UNIT)
    if FIREWALL_RULES.exists():
        run("nft", "--file", FIREWALL_RULES)
        return _tables() != before
    for name, lines in before.items():
        if "flags owner" not in lines:  # The others go with the unit.
            run("nft", "delete", "table", "inet", name)
    return is_held or bool(before)


def _is_held() -> bool:
    return LOADED_RULES.parent.exists()


def _tables() -> dict[str, list[str]]:
    names = OUR_TABLE.findall(attempt("nft", "list", "tables", "inet").stdout)
    listed = {name: attempt("nft", "list", "table", "inet", name) for name in names}
    return {
        name: [line.strip() for line in listing.stdout.splitlines()]
        for name, listing in listed.items()
        if listing.returncode == 0  # or it has just gone
    }
