"""Whether a planned model can be loaded without taking anything from a client."""

import re
import time
from collections.abc import Iterable
from datetime import datetime

from .names import Names, full_name, is_kept_loaded
from .runners import find_loaded
from .server import Server
from .system import Facts

ABANDONED_SECONDS = 300  # Ollama's usual keep-alive
_FOR_EVER_SECONDS = 2**63 / 1e9  # the longest duration in Go


def is_as_planned(model: Facts, running: Facts) -> bool:
    """False if a client has had it loaded with a context of its own."""
    return running.get("context_length") in (None, model["parameters"]["num_ctx"])


def has_room(plan: Facts, model: Facts, loaded: list[Facts]) -> bool:
    """The plan has room for its residents and one other model, and may have some to spare."""
    planned = {other["stored_serve_as"]: other for other in plan["models"]}

    def is_allowed_for(row: Facts) -> bool:
        other = planned.get(full_name(row["name"]))
        return bool(
            other and is_as_planned(other, row) and (other["resident"] or model["resident"])
        )

    # Its own row is there if its runner has crashed.
    loaded = [row for row in loaded if full_name(row["name"]) != model["stored_serve_as"]]
    other_bytes = sum(row["size"] for row in loaded if not is_allowed_for(row))
    return bool(len(loaded) < plan["max_loaded"] and other_bytes <= model["spare_bytes"])


def gpu_first(models: Iterable[Facts]) -> list[Facts]:
    """The order to load in. Ollama clears out every runner, even one on the CPU, for a model that
    takes most of the GPU, but unloads none to make room in RAM for one on the CPU."""
    return sorted(models, key=lambda model: not model["on_gpu"])


def evicts_from_cpu(plan: Facts, model: Facts, loaded: list[Facts]) -> bool:
    """Whether loading it costs a planned model on the CPU a reload, though the plan fits both."""
    on_cpu = {other["stored_serve_as"] for other in plan["models"] if not other["on_gpu"]}
    fills_gpu = model["on_gpu"] and not model["spare_bytes"]
    return bool(fills_gpu and on_cpu.intersection(full_name(row["name"]) for row in loaded))


def is_due(plan: Facts, model: Facts, names: Names, server: Server) -> bool:
    """Whether a preloaded model should now be loaded, or be held for ever again."""
    if loaded := find_loaded(server.pid, names, model["stored_serve_as"]):
        is_ours = is_as_planned(model, loaded.row)
        return not is_kept_loaded(loaded.row) if is_ours else _is_abandoned(loaded.row)
    # A runner is listed under whichever of its model's names was loaded first.
    held = {other["load_key"] for other in plan["models"] if other["preload"]}
    preloaded = [other["stored_serve_as"] for other in plan["models"] if other["load_key"] in held]
    rows = names.api.loaded()
    in_use = [row for row in rows if full_name(row["name"]) in preloaded or not _is_abandoned(row)]
    return has_room(plan, model, in_use)


def _is_abandoned(row: Facts) -> bool:
    """Any other load is left until it expires. The time of expiry tells when it was last used."""
    if not is_kept_loaded(row):
        return False
    return time.time() - (expiry_of(row) - _FOR_EVER_SECONDS) > ABANDONED_SECONDS


def expiry_of(row: Facts) -> float:
    """Python 3.10 reads neither nanoseconds nor a `Z` in `fromisoformat`."""
    whole, fraction, zone = re.split(
        r"(\.\d+)?(?=Z$|[-+]\d\d:\d\d$)", row["expires_at"], maxsplit=1
    )
    return datetime.strptime(whole + zone, "%Y-%m-%dT%H:%M:%S%z").timestamp() + float(fraction or 0)
