"""Our nftables table."""

from .layout import FIREWALL_RULES
from .system import attempt, run

TABLE = ("table", "inet", "ollama_deploy")


def loaded_table() -> str:
    listed = attempt("nft", "list", *TABLE)
    return listed.stdout if listed.returncode == 0 else ""


def sync_firewall(check_mode: bool) -> bool:
    """Make the table equal to its rules file, and say whether it differed."""
    before, wanted = loaded_table(), FIREWALL_RULES.exists()
    if check_mode or not (before or wanted):
        return bool(before) != wanted
    run("nft", *(("--file", FIREWALL_RULES) if wanted else ("delete", *TABLE)))
    return loaded_table() != before
