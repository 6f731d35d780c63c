"""Whether a planned model can be loaded without taking anything from a client."""

from .names import full_name
from .system import Facts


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
