"""What a host that shows no GPU can still tell of one that it had."""

import re

from .layout import CONFIG_DIR, DROP_IN, UNIT
from .server import Server
from .system import Facts, attempt, read_text


def gpu_history(server: Server, record: Facts) -> Facts:
    """Nothing where the record names the backend. Only an adopted server's journal is searched."""
    if record.get("backend"):
        return {}
    ours = read_text(CONFIG_DIR / "compose.yaml" if server.in_container else DROP_IN)
    if "OLLAMA_NUM_PARALLEL" in ours:  # A rollback may leave a drop-in that holds no plan.
        library = re.search(r'OLLAMA_LLM_LIBRARY(?:=|": ")(\w+)', ours)
        return {"configured": True, "library": library[1] if library else None}
    return {"devices": _logged_devices()} if server.exists else {}


def _logged_devices() -> list[tuple[str, str]]:
    """Ollama lists them as it starts. Earlier starts count: a GPU is often lost at a reboot."""
    search = (f"--unit={UNIT}", "--grep=inference compute", "--lines=20", "--output=cat")
    log = attempt("journalctl", "--quiet", *search, timeout=10).stdout
    return re.findall(r'library=(\S+) .*description="?((?<=")[^"]*|\S*)', log)
