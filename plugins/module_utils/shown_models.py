"""What the core is told of a model that is planned from the host's own copy."""

import re
from collections.abc import Callable

from .api import ApiError
from .contents import Contents
from .names import Names
from .system import Facts

Stamp = Callable[[str], list[int] | None]  # of a blob, by digest


def show_model(names: Names, name: str, record: Facts, stamp: Stamp) -> Facts:
    """`record` is the ledger's, of the tag."""
    found: Facts = {"spelling": names.spelling(name)}
    if names.row(name).get("remote_host"):  # Asking about it would leave the host.
        return found | {"is_remote": True}
    try:
        shown = names.api.call("/api/show", {"model": found["spelling"]}, 120)
        # Only a verbose reply has arrays, such as the heads of each layer. It has megabytes more.
        if any(value in (None, []) for value in _model_keys(shown).values()):
            shown = names.api.call("/api/show", {"model": found["spelling"], "verbose": True}, 120)
    except ApiError as error:
        return found | {"error": str(error)}
    contents = Contents.from_reply(shown)
    is_as_sent = "written" in record and names.still_holds(name, record)
    return found | {
        "details": (shown.get("details") or {}) | {"runner": contents.runner or None},
        "keys": _model_keys(shown),
        "tensors": [[row["name"], row["type"], row["shape"]] for row in shown.get("tensors") or ()],
        "files": [_file(stamp, digest, shown["modelfile"]) for digest in contents.files],
        "parameters": contents.parameter_values(),
        "renderer": contents.renderer,
        "capabilities": shown.get("capabilities") or [],
        "requires": shown.get("requires") or None,
        "written": record["written"] if is_as_sent else [],
    }


def _model_keys(shown: Facts) -> Facts:
    """Of the general ones, the arrays are lists of tags and languages."""
    return {
        key: value
        for key, value in (shown.get("model_info") or {}).items()
        if not key.startswith("tokenizer.")
        if not (key.startswith("general.") and isinstance(value, list | None))
    }


def _file(stamp: Stamp, digest: str, modelfile: str) -> Facts:
    command = re.findall(rf"^([A-Z]+) .*{digest[7:]}", modelfile, re.M)[0]
    return {"digest": digest, "size_bytes": (stamp(digest) or [0])[0], "command": command}
