"""What the survey reports of the models that are planned from the host's own copy."""

import re
from collections.abc import Sequence

from .api import ApiError
from .contents import Contents
from .names import Names
from .store import Store
from .system import Facts


def shown_models(store: Store, names: Names, wanted: Sequence[str]) -> Facts:
    return {
        "shown": {name: _show(store, names, name) for name in wanted if name in names},
        "spellings": sorted(map(names.spelling, names.lasting())),
    }


def _show(store: Store, names: Names, name: str) -> Facts:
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
    contents, record = Contents.from_reply(shown), store.ledger.tags.get(name, {})
    is_as_sent = "written" in record and names.still_holds(name, record)
    return found | {
        "details": (shown.get("details") or {}) | {"runner": contents.runner or None},
        "keys": _model_keys(shown),
        "tensors": [[row["name"], row["type"], row["shape"]] for row in shown.get("tensors") or ()],
        "files": [_file(store, digest, shown["modelfile"]) for digest in contents.files],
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


def _file(store: Store, digest: str, modelfile: str) -> Facts:
    command = re.findall(rf"^([A-Z]+) .*{digest[7:]}", modelfile, re.M)[0]
    return {"digest": digest, "size_bytes": (store.stamp(digest) or [0])[0], "command": command}
