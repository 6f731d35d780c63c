"""The one reader and writer of the files that hosts keep from run to run.

Every later release must read these. A release may add optional keys without changing the format.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

from .layout import STATE_DIR
from .system import Facts, HostError, write_file

FORMAT = 1

# In a shape, `{str: X}` maps any text to an X, `[X]` lists them, and "key?" may be absent.
_NAME_RECORD = {
    **dict.fromkeys(("digest", "fingerprint", "runner", "wording?", "origin?"), str),
    "earlier?": [str],
}
# Of a served name: a digest of the user's options, its tag, and that again if no registry has it.
_ORIGIN = {"own?": str, "tag?": str, "from?": str}
LEDGER_SHAPE = {
    "blobs": {str: [int]},
    "listed": [str],
    "tags?": {str: {**_NAME_RECORD, "files": [str], "written?": [str]}},
    "served?": {str: {**_NAME_RECORD, "source": str, "blobs": [str], **_ORIGIN}},
    "shown?": {str: {"digest": str, "model": {"spelling": str, "files": [{"digest": str}]}}},
    "seen?": {str: {"digest": str, "release": str}},
    "refuses_chown?": bool,
}
RECEIPT_SHAPE = {"version": str, "files": {str: [int]}}
RECORD_SHAPE = {
    **dict.fromkeys(("inputs", "applied", "version", "store", "store_mount_point"), str),
    "choices": dict,
}
BOOT_SHAPE = {"options": [str], "carve_out": (int, NoneType), "kernel": (str, NoneType)}
CHECKPOINT_SHAPE = {
    **dict.fromkeys(("route", "url", "store"), str),
    "running": bool,
    "enabled": bool,
    "copies": {str: str},
    "folders?": [str],
    "names?": {str: {"as": str, "copy": str, "tag?": dict, "served?": dict}},
    "server_changed?": bool,
    "run_id?": str,
}
MEMBER_SHAPE = {
    **dict.fromkeys(("host", "address", "version"), str),
    "port": int,
    "gateway?": (str, type(None)),
    "models": [
        {
            **dict.fromkeys(("name", "tag", "weights", "quant"), str),
            **dict.fromkeys(("context", "slots", "load_seconds"), int),
            "capabilities?": [str],
            "listing?": dict,
        }
    ],
}
ROSTER_SHAPE = {
    **dict.fromkeys(("name", "authority"), str),
    **{key: [str] for key in ("allow_from?", "clients?", "admins?")},
    "port": int,
    "has_own_certificate?": bool,
    "members?": [MEMBER_SHAPE],
}
PROXY_RECEIPT_SHAPE = {"files": {str: str}, "ports": [int]}

# What to tell the user of the damaged files that this process has met, by path.
damage_notes: dict[Path, str] = {}


@dataclass(frozen=True)
class StoredFile:
    path: Path
    shape: Facts
    remedy: str | None = None  # for damage that stops a run; without one, the file is made again

    def read(self) -> Facts:
        """Empty if the file is absent, or is damaged and can be made again."""
        try:
            content = json.loads(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except ValueError:
            content = None
        found = content.pop("format", FORMAT) if isinstance(content, dict) else None
        if isinstance(found, int) and found > FORMAT:
            raise HostError(
                f"A newer ollama-deploy wrote {self.path} (format {found}), and this one reads "
                f"only format {FORMAT}. Upgrade ollama-deploy."
            )
        if found == FORMAT and has_shape(content, self.shape):
            return dict(content)
        damage = f"{self.path} is damaged: it is cut short, or is not what ollama-deploy wrote."
        if self.remedy:
            raise HostError(f"{damage} {self.remedy}")
        damage_notes[self.path] = f"{damage} It is ignored, and a run replaces it."
        return {}

    def write(self, content: Facts) -> bool:
        """Returns whether the file differed. Reading first refuses to overwrite a newer format."""
        if self.read() == content:
            return False
        write_file(self.path, json.dumps({"format": FORMAT, **content}, indent=2, sort_keys=True))
        return True


def has_shape(value: object, shape: Any) -> bool:
    if isinstance(shape, list):
        return isinstance(value, list) and all(has_shape(item, shape[0]) for item in value)
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    if not isinstance(value, dict):
        return False
    if str in shape:
        return all(has_shape(item, shape[str]) for item in value.values())
    return all(
        has_shape(value[name], inner) if (name := key.rstrip("?")) in value else key != name
        for key, inner in shape.items()
    )


RECORD = StoredFile(STATE_DIR / "deployment.json", RECORD_SHAPE)
CHECKPOINT_FOLDER = STATE_DIR / "checkpoint"
# Written last, so it marks a whole checkpoint.
CHECKPOINT_INDEX = StoredFile(
    CHECKPOINT_FOLDER / "index.json",
    CHECKPOINT_SHAPE,
    "It is the way back from a run that did not finish, and nothing was changed without it. To go "
    f"on from the server as it is now, delete {CHECKPOINT_FOLDER} and run again.",
)
